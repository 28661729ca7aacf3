"""Runs git on the host without letting a repository run anything.

A repository's config can name programs (filters, fsmonitor, hooks) that are scripts in the
workspace. So git works on the workspace from a private git directory with no such config, and
borrows only the repository's index, objects and ignore rules.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from synapse.config.host import Host
from synapse.store.files import make_private_folder
from synapse.workspace.files import real
from synapse.workspace.processes import kill, spawn

_SECONDS = 60
"""git waits for ever on an ignore file that a command has replaced with a named pipe."""


class GitError(OSError):
    """git failed, and its complaint is the message."""


@dataclass(frozen=True)
class Repository:
    git_dir: Path
    common_dir: Path
    """Differs from `git_dir` in a linked worktree."""
    object_format: str
    commit: str | None
    branch: str | None


class Git:
    def __init__(self, program: Path, host: Host, root: Path, private_dir: Path) -> None:
        self.root = root
        self.repository: Repository | None = None
        self._program = program
        self._host = host
        self.private_dir = private_dir
        self._env = {
            "HOME": str(host.home),  # For the user's own ignore file.
            "LC_ALL": "C.UTF-8",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_DIR": str(private_dir),
        }

    def at(self, root: Path, private_dir: Path) -> "Git":
        return Git(self._program, self._host, root, private_dir)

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

    async def status(self, *settings: str, each_file: bool = False) -> list[str]:
        """The lines of a short `git status`. Submodules are left out: git would enter them."""
        flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
        untracked = "--untracked-files=" + ("all" if each_file else "normal")
        return await self.records(*settings, "status", *flags, untracked, env=self.borrowed())

    async def clean_blobs(self) -> dict[str, str | None]:
        """Each tracked path, with its blob's id if the file has not been changed since."""
        if self.repository is None:
            return {}
        staged, changed = await asyncio.gather(
            self.records("ls-files", "-z", "--stage", env=self.borrowed()),
            self.records("ls-files", "-z", "--modified", env=self.borrowed()),
        )
        entries = (record.split("\t", 1) for record in staged)
        return {path: info.split()[1] for info, path in entries} | dict.fromkeys(changed)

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
        if self.repository is None or top != self.root:
            return []
        flags = ("-z", "--cached", "--ignored", "--exclude-standard", "--", *pathspecs)
        try:
            names = await self.records("ls-files", *flags, env=self.borrowed())
        except GitError:  # A damaged index must not stop a search.
            return []
        return [name for name in names if real(top / name) == top / name and (top / name).is_file()]

    async def ignored(self, paths: Sequence[Path]) -> set[Path]:
        names = [f"./{path.relative_to(self.root)}" for path in paths]
        found = [await self.records("check-ignore", "--no-index", name) for name in names]
        return {path for path, match in zip(paths, found, strict=True) if match}

    async def files(self, folder: Path, *more_rules: str) -> list[Path]:
        """The files under `folder` that are not ignored, or all if the folder itself is."""
        top, rules = await self.search_scope(folder)
        scope = f":(literal){folder.relative_to(top)}"
        found = (
            [top / name for name in await self.tracked_but_ignored(top, [scope])] if rules else []
        )
        rules += more_rules
        for name in await self.records("ls-files", "-z", "--others", *rules, "--", scope, top=top):
            if not name.endswith("/"):
                found.append(top / name)
            else:  # A nested repository, which git lists but does not enter.
                found += await self._nested_files(top / name)
        return found

    async def search_scope(self, path: Path) -> tuple[Path, tuple[str, ...]]:
        """The work tree to search `path` from, and the ignore flags to search it with."""
        if path != self.root and (not path.is_relative_to(self.root) or await self.ignored([path])):
            return (path if path.is_dir() else path.parent), ()
        nested = (p for p in (path, *path.parents) if p == self.root or os.path.exists(p / ".git"))
        return next(nested), ("--exclude-standard",)

    async def config(self, file: Path) -> list[tuple[str, str]]:
        """The keys and values in one config file, without what it includes."""
        records = await self.records("config", "-z", "--list", "--no-includes", f"--file={file}")
        pairs = (record.partition("\n") for record in records)
        return [(key, value if separator else "true") for key, separator, value in pairs]

    async def own_settings(self, pattern: str) -> list[tuple[str, str]]:
        """The matching settings as the user's git sees them. Reading them runs nothing."""
        assert self.repository is not None
        env = {name: self._host.env.get(name) for name in ("GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME")}
        env["GIT_DIR"] = str(self.repository.git_dir)
        records = await self.records("config", "-z", "--get-regexp", pattern, env=env)
        return [(key, value or "true") for key, _, value in (r.partition("\n") for r in records)]

    async def records(self, *arguments: str, **options: Any) -> list[str]:
        try:
            async with asyncio.timeout(_SECONDS), self.stream(*arguments, **options) as out:
                data = await out.read()
        except TimeoutError:
            raise GitError(f"git did not finish in {_SECONDS} s") from None
        return [os.fsdecode(record) for record in data.split(b"\0") if record]

    @asynccontextmanager
    async def stream(
        self,
        *arguments: str,
        top: Path | None = None,
        env: Mapping[str, str | None] | None = None,
        stdin: BinaryIO | None = None,
    ) -> AsyncIterator[asyncio.StreamReader]:
        """A command's output. Leaving the block before its end stops the command."""
        top = top or self.root
        variables = {**self._env, "GIT_WORK_TREE": str(top), **(env or {})}
        process = await spawn(
            self._program,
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
            if not process.stdout.at_eof():
                kill(process)
                await process.stdout.read()
            await asyncio.gather(process.wait(), complaint)
        if (process.returncode or 0) > 1:  # 1 means that nothing matched.
            raise GitError(complaint.result().decode(errors="replace").strip())

    async def _nested_files(self, folder: Path) -> list[Path]:
        return await self.files(folder) if real(folder) == folder else []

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
