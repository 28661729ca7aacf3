"""Runs git on the host without letting a repository run anything.

A repository's config can name programs (filters, fsmonitor, hooks) that are scripts in the
workspace. So git works on the workspace from a private git directory with no such config, and
borrows only the repository's index, objects and ignore rules.
"""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen
from synapse.store.files import make_private_folder
from synapse.workspace.files import real
from synapse.workspace.processes import kill, spawn

_SECONDS = 60
"""git waits for ever on an ignore file that a command has replaced with a named pipe."""


class GitError(OSError):
    """git failed, and its complaint is the message."""


class Repository(Frozen):
    git_dir: Path
    common_dir: Path
    """Differs from `git_dir` in a linked worktree."""
    object_format: str
    commit: str | None
    branch: str | None


class Git:
    def __init__(self, program: Path, env: ProcessEnv, root: Path, private_dir: Path) -> None:
        self.root = root
        self.repository: Repository | None = None
        self.program = program
        self._env = env
        self.private_dir = private_dir
        self._variables = {
            "HOME": str(env.home),  # For the user's own ignore file.
            "LC_ALL": "C.UTF-8",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_DIR": str(private_dir),
        }

    @property
    def algorithm(self) -> str:
        return self.repository.object_format if self.repository else "sha1"

    def at(self, root: Path, private_dir: Path) -> "Git":
        return Git(self.program, self._env, root, private_dir)

    async def prepare(self) -> "Git":
        """Find the repository, if there is one, and lay out the private git directory."""
        repository = self.repository = await self._find_repository()
        private = self.private_dir
        for folder in ("objects", "refs"):
            make_private_folder(private / folder)
        (private / "HEAD").write_text((repository and repository.commit) or "ref: refs/heads/none")
        if repository:
            (private / "config").write_text(
                "[core]\nrepositoryformatversion = 1\n"
                f"[extensions]\nobjectformat = {repository.object_format}\n"
            )
            for name in ("info", "shallow"):
                (private / name).symlink_to(repository.common_dir / name)
            for part in repository.git_dir.glob("sharedindex.*"):
                (private / part.name).symlink_to(part)
        return self

    async def has_moved(self) -> bool:
        """Whether HEAD is at another commit than when this was prepared."""
        now = await self._find_repository()
        return (now and now.commit) != (self.repository and self.repository.commit)

    async def status(self, *settings: str, each_file: bool = False) -> list[str]:
        """The lines of a short `git status`. Submodules are left out: git would enter them."""
        flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
        untracked = "--untracked-files=" + ("all" if each_file else "normal")
        return await self.records(*settings, "status", *flags, untracked, env=self.borrowed())

    async def tracked(self) -> dict[str, tuple[str, int] | None]:
        """Each tracked path. If git's blob should be the file's very bytes, its id and size."""
        if self.repository is None:
            return {}
        env = self.borrowed()
        listed, filtered = await asyncio.gather(
            self.records("ls-files", "-z", "-v", "--stage", "--cached", "--modified", env=env),
            self.records("ls-files", "-z", "--", ":(exclude,attr:!filter)", env=env),
        )
        rows = [(*info.split(), name) for info, name in (row.split("\t", 1) for row in listed)]
        # Any other tag means changed, unmerged, or that git was told not to look.
        doubted = {name for tag, *_, name in rows if tag != "H"}.union(filtered)
        ids = "".join(f"{blob}\n" for _, _, blob, _, name in rows if name not in doubted)
        form = "--batch-check=%(objectname) %(objectsize)"
        answer = "".join(await self.records("cat-file", "--buffer", form, env=env, given=ids))
        sizes = {blob: int(size) for blob, size in re.findall(r"(\w+) (\d+)\n", answer)}
        return {
            name: (blob, sizes[blob]) if blob in sizes and name not in doubted else None
            for _, _, blob, _, name in rows
        }

    async def copy_blobs(self, ids: Sequence[str], take: Callable[[bytes], object]) -> None:
        """Pass on the contents of those that the repository still has."""
        command = ("cat-file", "--batch=%(objectsize)")
        async with self.stream(*command, env=self.borrowed(), given="\n".join(ids)) as output:
            while line := (await output.readline()).strip():
                if line.isdigit():
                    take(await output.readexactly(int(line)))
                    await output.readexactly(1)

    async def submodules(self) -> list[Path]:
        if self.repository is None:
            return []
        try:
            staged = await self.records("ls-files", "-z", "--stage", env=self.borrowed())
        except GitError:  # With a damaged index, git on the host enters none either.
            return []
        return [self.root / line.split("\t", 1)[1] for line in staged if line.startswith("160000")]

    async def tracked_but_ignored(self, top: Path, pathspecs: Sequence[str]) -> list[str]:
        """Files that were committed in spite of an ignore rule, which then does not apply."""
        if self.repository is None or top != self.root or not pathspecs:
            return []
        flags = ("-z", "--cached", "--ignored", "--exclude-standard", "--", *pathspecs)
        try:
            names = await self.records("ls-files", *flags, env=self.borrowed())
        except GitError:  # A damaged index must not stop a search.
            return []
        return [name for name in names if real(top / name) == top / name and (top / name).is_file()]

    async def ignored(self, names: Sequence[str]) -> set[str]:
        """Those of these paths, given from the root, that an ignore rule names."""
        given = "".join(f"./{name}\0" for name in names)
        command = ("check-ignore", "--no-index", "-z", "--stdin")
        return {name[2:] for name in await self.records(*command, given=given)} if names else set()

    async def files(self, folder: Path, *more_rules: str) -> list[str]:
        """The files under `folder` that are not ignored, or all if it is. Named from `folder`."""
        top, rules = await self.search_scope(folder)
        inner = "" if folder == top else f"{folder.relative_to(top)}/"
        scope = f":(literal){inner or '.'}"
        found = await self.tracked_but_ignored(top, [scope]) if rules else []
        rules += more_rules
        for name in await self.records("ls-files", "-z", "--others", *rules, "--", scope, top=top):
            if not name.endswith("/"):
                found.append(name)
            elif real(top / name) == top / name:  # A nested repository, which git does not enter.
                found += [name + nested for nested in await self.files(top / name)]
        return [name.removeprefix(inner) for name in found]

    async def search_scope(self, path: Path) -> tuple[Path, tuple[str, ...]]:
        """The work tree to search `path` from, and the ignore flags to search it with."""
        if path != self.root and (
            not path.is_relative_to(self.root)
            or await self.ignored([str(path.relative_to(self.root))])
        ):
            return (path if path.is_dir() else path.parent), ()
        nested = (p for p in (path, *path.parents) if p == self.root or os.path.exists(p / ".git"))
        return next(nested), ("--exclude-standard",)

    async def config(self, file: Path) -> list[tuple[str, str]]:
        """The keys and values in one config file, without what it includes."""
        return await self._settings("--list", "--no-includes", f"--file={file}")

    async def own_settings(self, pattern: str) -> list[tuple[str, str]]:
        """The matching settings as the user's git sees them. Reading them runs nothing."""
        assert self.repository is not None
        env = {
            name: self._env.variables.get(name) for name in ("GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME")
        }
        env["GIT_DIR"] = str(self.repository.git_dir)
        return await self._settings("--get-regexp", pattern, env=env)

    async def _settings(self, *arguments: str, **options: Any) -> list[tuple[str, str]]:
        records = await self.records("config", "-z", *arguments, **options)
        pairs = (record.partition("\n") for record in records)
        return [(key, value if separator else "true") for key, separator, value in pairs]

    async def records(self, *arguments: str, **options: Any) -> list[str]:
        try:
            async with asyncio.timeout(_SECONDS), self.stream(*arguments, **options) as out:
                data = await out.read()
        except TimeoutError:
            raise GitError(f"git did not finish in {_SECONDS} s") from None
        return list(filter(None, os.fsdecode(data).split("\0")))

    @asynccontextmanager
    async def stream(
        self,
        *arguments: str,
        top: Path | None = None,
        env: Mapping[str, str | None] | None = None,
        given: str = "",
    ) -> AsyncIterator[asyncio.StreamReader]:
        """A command's output. Leaving the block before its end stops the command."""
        top = top or self.root
        variables = {**self._variables, "GIT_WORK_TREE": str(top), **(env or {})}
        with tempfile.TemporaryFile(dir=self.private_dir) if given else nullcontext() as stdin:
            if stdin:
                stdin.write(os.fsencode(given))
                stdin.seek(0)
            process = await spawn(
                self.program,
                *arguments,
                cwd=top,
                env={name: value for name, value in variables.items() if value is not None},
                stdin=stdin or asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
            )
        assert process.stdout is not None
        assert process.stderr is not None
        complaint = asyncio.create_task(process.stderr.read())
        try:
            yield process.stdout
        finally:
            if is_left_early := not process.stdout.at_eof():
                kill(process)
                await process.stdout.read()
            await asyncio.gather(process.wait(), complaint)
        if not is_left_early and process.returncode not in (0, 1):  # 1: nothing matched.
            reason = complaint.result().decode(errors="replace").strip()
            raise GitError(reason or f"git ended with status {process.returncode}")

    async def _find_repository(self) -> Repository | None:
        if not os.path.exists(self.root / ".git"):
            return None
        # rev-parse reads the repository's config, but runs nothing that it names.
        questions = ("--absolute-git-dir", "--git-common-dir", "--show-object-format")
        head = ("--revs-only", "HEAD", "--symbolic-full-name", "HEAD")
        try:
            [answer] = await self.records(
                "rev-parse", *questions, *head, env={"GIT_DIR": str(self.root / ".git")}
            )
        except GitError:
            return None
        git_dir, common_dir, object_format, commit, branch, *_ = *answer.split("\n"), "", ""
        return Repository(
            real(git_dir),
            real(self.root / common_dir),
            object_format,
            commit or None,
            branch.removeprefix("refs/heads/") if branch.startswith("refs/") else None,
        )

    def borrowed(self) -> dict[str, str]:
        assert self.repository is not None
        return {
            "GIT_INDEX_FILE": str(self.repository.git_dir / "index"),
            "GIT_OBJECT_DIRECTORY": str(self.repository.common_dir / "objects"),
        }
