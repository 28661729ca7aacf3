"""Where a task works: in the command's own workspace, or in a clone that the command allows."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from synapse.batch.tasks import Line
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError, SynapseError
from synapse.core.frozen import Frozen
from synapse.core.text import one_line
from synapse.store.files import remove_tree
from synapse.workspace.files import real
from synapse.workspace.location import find_git, find_root
from synapse.workspace.processes import kill, spawn

_CLONE_SECONDS = 1800
_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_REF = re.compile(r"\w[\w./@+-]{0,255}")


class TaskWorkspaces(Frozen):
    env: ProcessEnv
    roots: Sequence[Path]
    allowed: Sequence[str]
    """Globs of the repositories that may be cloned."""

    def check(self, line: Line) -> ProcessEnv:
        """Where it works; for a clone, which is not there yet, the command's own directory."""
        if line.repo is None:
            return self._inside(self.env, line.dir, self.roots)
        if line.ref and not _REF.fullmatch(line.ref):
            raise InvalidError("input", f"{line.ref!r} is not a branch, a tag or a commit.")
        self._source(line.repo)
        return self.env

    @asynccontextmanager
    async def entering(self, line: Line) -> AsyncIterator[ProcessEnv]:
        if line.repo is None:
            yield self.check(line)
            return
        clone = real(tempfile.mkdtemp(prefix="synapse-clone-"))
        try:
            await self._git(clone, "init", "--quiet", "--template=")
            wanted = (self._source(line.repo), line.ref or "HEAD")
            await self._git(clone, "fetch", "--quiet", "--depth=1", "--", *wanted)
            await self._git(clone, "checkout", "--quiet", "--detach", "FETCH_HEAD")
            yield self._inside(replace(self.env, cwd=clone), line.dir, [clone])
        finally:
            await asyncio.to_thread(remove_tree, clone)

    def _inside(self, env: ProcessEnv, folder: str | None, roots: Sequence[Path]) -> ProcessEnv:
        moved = env.moved_to(Path(folder)) if folder else env
        if ".git" in moved.cwd.parts or not any(map(find_root(moved.cwd).is_relative_to, roots)):
            hint = "Run the batch above it, or add it with --add-dir."
            raise InvalidError("denied", f"{folder} lies outside the workspace.", hint=hint)
        return moved

    def _source(self, repo: str) -> str:
        """A clone is made on the host, with the user's credentials."""
        if re.search(r"://[^/]*:[^/]*@", repo):
            hint = "Leave that to git's credential helper."
            raise InvalidError("input", "The repo's URL holds a password.", hint=hint)
        if re.search(r"(^|/)\.\.(/|$)|%", repo) or not any(
            fnmatchcase(repo, g) for g in self.allowed
        ):
            hint = "Name it with --allow-repo, as in --allow-repo 'https://example.com/team/*'."
            raise InvalidError("denied", f"The repo {repo} may not be cloned.", hint=hint)
        if ":" not in repo and not (self.env.cwd / repo).is_dir():
            raise InvalidError("input", f"There is no repository at {repo}.")
        return repo if ":" in repo else str(self.env.cwd / repo)

    async def _git(self, folder: Path, *arguments: str) -> None:
        # Inside a git hook, these would lead to the hook's own repository.
        env = {k: v for k, v in self.env.variables.items() if k not in _OF_A_REPOSITORY}
        env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
        process = await spawn(
            find_git(self.env, self.roots),
            *("-c", f"core.hooksPath={os.devnull}", *arguments),
            cwd=folder,
            env=env | {"PATH": os.environ["PATH"]},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            async with asyncio.timeout(_CLONE_SECONDS):
                complaint = (await process.communicate())[1].decode(errors="replace")
        except TimeoutError:
            complaint = f"it took over {_CLONE_SECONDS} s"
        finally:
            kill(process)
        if process.returncode != 0:
            raise SynapseError("clone_failed", f"git cannot clone it: {one_line(complaint, 400)}")
