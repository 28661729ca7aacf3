"""What the `git` tool does, with plumbing that no repository can hook into.

git is never let read a file that it then shows or stores, since a background job could swap that
for a link. The files are copied, following no link, and git works on the copies.
"""

import asyncio
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from synapse.store.files import make_private_folder
from synapse.workspace.files import open_file, real
from synapse.workspace.git import Git, GitError

_SETTINGS = (
    r"^(user\.(name|email)|hook\..+\.event"
    r"|core\.(autocrlf|eol|filemode|symlinks|sharedrepository|(excludes|attributes)file))$"
)
_NOBODY = {"user.name": "Synapse", "user.email": "synapse@localhost"}
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_LOG_LENGTH = 20


class GitActions:
    """For one call. `git` is freshly prepared, in a `folder` that is thrown away afterwards."""

    def __init__(self, git: Git, folder: Path, env: Mapping[str, str]) -> None:
        if git.repository is None:
            raise GitError(f"{git.root} is not a git repository")
        self.repository = git.repository
        self._git = git
        self._folder = folder
        self._user_env = env
        self._settings: dict[str, str] = {}
        self._env = {**git.borrowed(), "GIT_INDEX_FILE": str(folder / "index")}

    @classmethod
    async def open(cls, git: Git, folder: Path, env: Mapping[str, str]) -> "GitActions":
        history = cls(git, folder, env)
        history._settings = _NOBODY | dict(await git.own_settings(_SETTINGS))
        return history

    async def status(self) -> list[tuple[str, str]]:
        """The two-letter state and the name of each file that differs from HEAD or the index."""
        lines = await self._git.status(*self._flags(), each_file=True)
        return [(line[:2], line[3:]) for line in lines]

    async def submodules(self) -> list[Path]:
        return await self._git.submodules()

    async def log(self, names: Sequence[str]) -> str:
        if self.repository.commit is None:
            return ""
        form = ("--date=short", "--format=%h %ad %an: %s", "--no-mailmap")
        return await self._run(
            "log", f"-{_LOG_LENGTH}", *form, "--", *(f":(literal){n}" for n in names)
        )

    async def diff(self, names: Sequence[str]) -> str:
        """These files against HEAD, new ones included. The repository is not written to."""
        objects = self._env.pop("GIT_OBJECT_DIRECTORY")
        make_private_folder(self._folder / "objects" / "info")
        (self._folder / "objects" / "info" / "alternates").write_bytes(os.fsencode(objects))
        self._env["GIT_OBJECT_DIRECTORY"] = str(self._folder / "objects")
        await self._stage(names)
        return await self._run("diff", "--cached", "--no-ext-diff", "--no-textconv")

    async def commit(
        self, names: Sequence[str], message: str, pointers: Mapping[str, str] | None = None
    ) -> str:
        """Commit these files alone, and leave whatever else the user has staged as it is.

        `pointers` has the commit for each name that is a submodule.
        """
        repository = self.repository
        if any((repository.git_dir / name).exists() for name in _UNFINISHED):
            raise GitError("a merge or rebase is under way, which the user must finish")
        try:
            await self._stage(names, refuse_filters=True)
            for name, pointer in (pointers or {}).items():
                await self._run("update-index", "--add", "--cacheinfo", f"160000,{pointer},{name}")
            summary = await self._run("diff", "--cached", "--name-status", "--no-renames")
            if not summary:
                raise GitError("there is nothing to commit")
            parent = ("-p", repository.commit) if repository.commit else ()
            tree = await self._run("write-tree")
            commit = await self._run("commit-tree", tree, *parent, given=message.strip() + "\n")
            await self._update_index(names, "0" * len(commit))
            await self._move_head(commit, message)
        finally:
            await asyncio.to_thread(_return_to_owner, repository.common_dir)
        return f"Committed {commit[:12]} on {repository.branch or 'a detached HEAD'}:\n{summary}"

    async def _stage(self, names: Sequence[str], *, refuse_filters: bool = False) -> None:
        folders = {folder for name in names for folder in Path(name).parents}
        attributes = [str(folder / ".gitattributes") for folder in folders]
        await asyncio.to_thread(_copy, self._git.root, self._folder / "tree", {*names, *attributes})
        await self._run("read-tree", self.repository.commit or "--empty")
        listed = "".join(f"{name}\0" for name in names)
        if refuse_filters:  # Without its filter, LFS or git-crypt, a file would be stored raw.
            words = (await self._run("check-attr", "-z", "--stdin", "filter", given=listed)).split(
                "\0"
            )
            for name, value in zip(words[::3], words[2::3], strict=False):
                if value not in ("unspecified", "unset"):
                    raise GitError(f"{name} needs the filter {value!r}, and no filter is run")
        await self._run(
            "update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=listed
        )

    async def _update_index(self, names: Sequence[str], no_object: str) -> None:
        entries = (await self._run("ls-files", "-z", "--stage")).split("\0")
        staged = {entry.partition("\t")[2]: entry for entry in entries}
        listed = "".join(staged.get(name, f"0 {no_object}\t{name}") + "\0" for name in names)
        command = ("-c", "core.splitIndex=false", "update-index", "-z", "--index-info")
        await self._run(*command, given=listed, env=self._git.borrowed())

    async def _move_head(self, commit: str, message: str) -> None:
        """The one step that reads the repository's config, and so must switch its hooks off."""
        named = [key.removesuffix(".event") for key in self._settings if key.startswith("hook.")]
        off = [
            "core.hooksPath=/dev/null",
            "core.fsmonitor=",
            *(f"{n}.enabled=false" for n in named),
        ]
        reason = f"commit: {message.strip().splitlines()[0]}"
        await self._run(
            *(word for setting in off for word in ("-c", setting)),
            *("update-ref", "-m", reason, "HEAD", commit, self.repository.commit or ""),
            env={"GIT_DIR": str(self.repository.git_dir)},
        )

    def _flags(self) -> list[str]:
        pairs = [f"{key}={value}" for key, value in self._settings.items() if key[:5] != "hook."]
        return [word for pair in (*pairs, "core.quotePath=false") for word in ("-c", pair)]

    async def _run(
        self, *arguments: str, given: str = "", env: Mapping[str, str] | None = None
    ) -> str:
        make_private_folder(self._folder / "tree")
        people = ("GIT_AUTHOR_", "GIT_COMMITTER_")
        identity = {name: v for name, v in self._user_env.items() if name.startswith(people) and v}
        records = await self._git.records(
            *self._flags(),
            *arguments,
            top=self._folder / "tree",
            env={**self._env, **identity, **(env or {})},
            given=given,
        )
        return "\0".join(records).removesuffix("\n")


def _copy(root: Path, copy: Path, names: set[str]) -> None:
    """A name that is not copied counts as deleted."""
    for name in names:
        source, target = root / name, copy / name
        if real(source.parent) != source.parent or not (source.is_symlink() or source.is_file()):
            continue
        make_private_folder(target.parent)
        if source.is_symlink():
            target.symlink_to(source.readlink())
            continue
        with open_file(source) as original, target.open("xb") as duplicate:
            shutil.copyfileobj(original, duplicate)
            target.chmod(0o600 | os.fstat(original.fileno()).st_mode & stat.S_IXUSR)


def _return_to_owner(git_dir: Path) -> None:
    """Root leaves no file of its own in another user's repository."""
    owner = git_dir.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        for folder, folders, files in os.walk(git_dir):
            for path in (Path(folder, name) for name in (*folders, *files)):
                if path.lstat().st_uid == 0:
                    os.lchown(path, owner.st_uid, owner.st_gid)
