"""The actions of the `git` tool, built from plumbing commands that no repository can hook into.

git never reads a workspace file that it then shows or stores, since a background job could swap
that file for a link. The files are copied without following links, and git works on the copies.
"""

import asyncio
import os
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from synapse.store.files import make_private_folder
from synapse.workspace.files import open_file, real_path
from synapse.workspace.git import SUBMODULE_MODE, Git, GitError

_USER_SETTINGS = (
    r"^(user\.(name|email)|hook\..+\.event"
    r"|core\.(autocrlf|eol|filemode|symlinks|sharedrepository|(excludes|attributes)file))$"
)
"""The settings that are read from the user's config. Hooks are read only to be disabled."""
_DEFAULT_IDENTITY = {"user.name": "Synapse", "user.email": "synapse@localhost"}
_IDENTITY_VARIABLE_PREFIXES = ("GIT_AUTHOR_", "GIT_COMMITTER_")
_IN_PROGRESS_MARKERS = (
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
)
_LOG_LENGTH = 20


class GitActions:
    """Status, log, diff and commit in one repository. An instance serves a single tool call."""

    def __init__(self, git: Git, temp_dir: Path, user_env: Mapping[str, str]) -> None:
        if git.repository is None:
            raise GitError(f"{git.root} is not a git repository")
        self.repository = git.repository
        self._git = git
        self._temp_dir = temp_dir
        self._work_tree = temp_dir / "tree"
        self._user_env = user_env
        self._settings: dict[str, str] = {}
        self._env = {**git.storage_env(), "GIT_INDEX_FILE": str(temp_dir / "index")}

    @classmethod
    async def open(cls, git: Git, temp_dir: Path, user_env: Mapping[str, str]) -> "GitActions":
        """Create an instance with the user's git settings.

        `git` must be freshly prepared in `temp_dir`, which the caller deletes afterwards.
        """
        actions = cls(git, temp_dir, user_env)
        actions._settings = _DEFAULT_IDENTITY | dict(await git.user_settings(_USER_SETTINGS))
        return actions

    async def status(self) -> list[tuple[str, str]]:
        """Return the two-letter state and name of each file that differs from HEAD or the index."""
        lines = await self._git.status(*self._setting_flags(), list_each_file=True)
        return [(line[:2], line[3:]) for line in lines]

    async def submodules(self) -> list[Path]:
        """Return the path of each submodule in the index."""
        return await self._git.submodules()

    async def log(self, names: Sequence[str]) -> str:
        """Return the latest commits, one a line. With `names`, only those that touch them."""
        if self.repository.commit is None:
            return ""
        flags = (f"-{_LOG_LENGTH}", "--date=short", "--format=%h %ad %an: %s", "--no-mailmap")
        pathspecs = [f":(literal){name}" for name in names]
        return await self._run("log", *flags, "--", *pathspecs)

    async def diff(self, names: Sequence[str]) -> str:
        """Return the diff of these files against HEAD, including new files.

        Nothing is written to the repository: new objects go to the temporary folder.
        """
        repository_objects = self._env.pop("GIT_OBJECT_DIRECTORY")
        temp_objects = self._temp_dir / "objects"
        make_private_folder(temp_objects / "info")
        (temp_objects / "info" / "alternates").write_bytes(os.fsencode(repository_objects))
        self._env["GIT_OBJECT_DIRECTORY"] = str(temp_objects)
        await self._stage(names)
        return await self._run("diff", "--cached", "--no-ext-diff", "--no-textconv")

    async def commit(
        self, names: Sequence[str], message: str, submodule_commits: Mapping[str, str] | None = None
    ) -> str:
        """Commit only these files, and return a summary. Whatever else is staged stays staged.

        `submodule_commits` gives the commit to record for each name that is a submodule.
        """
        repository = self.repository
        if any((repository.git_dir / name).exists() for name in _IN_PROGRESS_MARKERS):
            raise GitError("a merge or rebase is under way, which the user must finish")
        try:
            await self._stage(names, refuse_filters=True)
            for name, submodule_commit in (submodule_commits or {}).items():
                entry = f"{SUBMODULE_MODE},{submodule_commit},{name}"
                await self._run("update-index", "--add", "--cacheinfo", entry)
            summary = await self._run("diff", "--cached", "--name-status", "--no-renames")
            if not summary:
                raise GitError("there is nothing to commit")
            parent = ("-p", repository.commit) if repository.commit else ()
            tree = await self._run("write-tree")
            commit = await self._run("commit-tree", tree, *parent, stdin=message.strip() + "\n")
            await self._update_real_index(names, null_id="0" * len(commit))
            await self._move_head(commit, message)
        finally:
            await asyncio.to_thread(_restore_ownership, repository.common_dir)
        return f"Committed {commit[:12]} on {repository.branch or 'a detached HEAD'}:\n{summary}"

    async def _stage(self, names: Sequence[str], *, refuse_filters: bool = False) -> None:
        """Fill the temporary index with HEAD, and then with copies of these files."""
        folders = {folder for name in names for folder in Path(name).parents}
        attribute_files = [str(folder / ".gitattributes") for folder in folders]
        copied_names = {*names, *attribute_files}
        await asyncio.to_thread(_copy_files, self._git.root, self._work_tree, copied_names)
        await self._run("read-tree", self.repository.commit or "--empty")
        name_list = "".join(f"{name}\0" for name in names)
        if refuse_filters:
            await self._refuse_filtered_files(name_list)
        command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await self._run(*command, stdin=name_list)

    async def _refuse_filtered_files(self, name_list: str) -> None:
        """Raise if a file needs a filter, such as LFS or git-crypt: it would be stored raw."""
        output = await self._run("check-attr", "-z", "--stdin", "filter", stdin=name_list)
        fields = output.split("\0")  # Three for each file: its name, the attribute and the value.
        for name, value in zip(fields[::3], fields[2::3], strict=False):
            if value not in ("unspecified", "unset"):
                raise GitError(f"{name} needs the filter {value!r}, and no filter is run")

    async def _update_real_index(self, names: Sequence[str], null_id: str) -> None:
        """Copy these files' entries from the temporary index to the repository's own."""
        entries = (await self._run("ls-files", "-z", "--stage")).split("\0")
        staged = {entry.partition("\t")[2]: entry for entry in entries}
        # An entry with mode 0 removes a deleted file from the index.
        updates = "".join(staged.get(name, f"0 {null_id}\t{name}") + "\0" for name in names)
        command = ("-c", "core.splitIndex=false", "update-index", "-z", "--index-info")
        await self._run(*command, stdin=updates, env=self._git.storage_env())

    async def _move_head(self, commit: str, message: str) -> None:
        """Point HEAD at `commit`.

        This is the only step that reads the repository's config, so it must disable the hooks.
        """
        overrides = ["core.hooksPath=/dev/null", "core.fsmonitor="]
        for key in self._settings:
            if key.startswith("hook."):
                overrides.append(f"{key.removesuffix('.event')}.enabled=false")
        reflog_message = f"commit: {message.strip().splitlines()[0]}"
        old_commit = self.repository.commit or ""
        command = ("update-ref", "-m", reflog_message, "HEAD", commit, old_commit)
        env = {"GIT_DIR": str(self.repository.git_dir)}
        await self._run(*_config_flags(overrides), *command, env=env)

    def _setting_flags(self) -> list[str]:
        """Return the flags that apply the user's settings, except for the hooks."""
        settings = [
            f"{key}={value}" for key, value in self._settings.items() if not key.startswith("hook.")
        ]
        return _config_flags([*settings, "core.quotePath=false"])

    async def _run(
        self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None
    ) -> str:
        """Run git on the temporary work tree and index, and return its output."""
        make_private_folder(self._work_tree)
        identity = {
            name: value
            for name, value in self._user_env.items()
            if name.startswith(_IDENTITY_VARIABLE_PREFIXES) and value
        }
        records = await self._git.output_records(
            *self._setting_flags(),
            *arguments,
            work_tree=self._work_tree,
            env={**self._env, **identity, **(env or {})},
            stdin=stdin,
        )
        return "\0".join(records).removesuffix("\n")


def _config_flags(settings: Iterable[str]) -> list[str]:
    flags = []
    for setting in settings:
        flags += ["-c", setting]
    return flags


def _copy_files(root: Path, destination: Path, names: set[str]) -> None:
    """Copy files and links, without following links. git sees a skipped name as deleted."""
    for name in names:
        source = root / name
        target = destination / name
        if real_path(source.parent) != source.parent or not (
            source.is_symlink() or source.is_file()
        ):
            continue
        make_private_folder(target.parent)
        if source.is_symlink():
            target.symlink_to(source.readlink())
            continue
        with open_file(source) as original, target.open("xb") as copy:
            shutil.copyfileobj(original, copy)
            executable_bit = os.fstat(original.fileno()).st_mode & stat.S_IXUSR
            target.chmod(0o600 | executable_bit)


def _restore_ownership(git_dir: Path) -> None:
    """When run as root in another user's repository, give that user every file that root owns."""
    status = git_dir.stat()
    if os.geteuid() != 0 or status.st_uid == 0:
        return
    for parent, folders, files in os.walk(git_dir):
        for name in (*folders, *files):
            path = Path(parent, name)
            if path.lstat().st_uid == 0:
                os.lchown(path, status.st_uid, status.st_gid)
