"""The steps that change a repository's own index and HEAD."""

import os
from collections.abc import Iterable
from pathlib import Path

from synapse.workspace.git import GitError, Repository
from synapse.workspace.git_scratch import Scratch, config_flags

Entries = dict[str, list[str]]
"""Index entries by file name, each as `MODE ID STAGE`. A file that is absent has none."""

_IN_PROGRESS_MARKERS = (
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
)


def require_no_merge(repository: Repository) -> None:
    """Raise `GitError` if a merge, a rebase or the like is under way."""
    if any((repository.git_dir / name).exists() for name in _IN_PROGRESS_MARKERS):
        raise GitError("a merge or rebase is under way, which the user must finish")


async def commit_entries(scratch: Scratch, commit: str, names: Iterable[str]) -> Entries:
    """Return the entries that these files have in `commit`."""
    entries: Entries = {name: [] for name in names}
    for row in (await scratch.run("ls-tree", "-r", "-z", commit)).split("\0"):
        details, _, name = row.partition("\t")
        if name in entries:
            mode, _type, object_id = details.split()
            entries[name].append(f"{mode} {object_id} 0")
    return entries


async def index_entries(scratch: Scratch, names: Iterable[str]) -> Entries:
    """Return the entries that these files have in the repository's index."""
    entries: Entries = {name: [] for name in names}
    output = await scratch.run("ls-files", "-z", "--stage", env=scratch.git.storage_env())
    for row in output.split("\0"):
        details, _, name = row.partition("\t")
        if name in entries:
            entries[name].append(details)
    return entries


async def set_index_entries(scratch: Scratch, entries: Entries) -> None:
    """Replace these files' entries in the repository's index, atomically."""
    null_id = _null_id(scratch)
    rows = [f"0 {null_id}\t{name}\0" for name in entries]  # Mode 0 removes a file's entries.
    rows += [f"{entry}\t{name}\0" for name in entries for entry in entries[name]]
    command = ("-c", "core.splitIndex=false", "update-index", "-z", "--index-info")
    await scratch.run(*command, stdin="".join(rows), env=scratch.git.storage_env())


async def move_head(scratch: Scratch, old: str | None, new: str | None, reason: str) -> None:
    """Move HEAD from the commit `old` to `new`, where None is no commit. Fail if it is elsewhere.

    This is the only step that reads the repository's config, so it must disable the hooks.
    """
    overrides = ["core.hooksPath=/dev/null", "core.fsmonitor="]
    for key in scratch.settings:
        if key.startswith("hook."):
            overrides.append(f"{key.removesuffix('.event')}.enabled=false")
    command = ("update-ref", "-m", reason, "HEAD", new or _null_id(scratch), old or "")
    env = {"GIT_DIR": str(scratch.repository.git_dir)}
    await scratch.run(*config_flags(overrides), *command, env=env)


def _null_id(scratch: Scratch) -> str:
    return "0" * (64 if scratch.git.hash_algorithm == "sha256" else 40)


def restore_ownership(repository: Repository) -> None:
    """When run as root in another user's repository, give that user every file that root owns."""
    status = repository.common_dir.stat()
    if os.geteuid() != 0 or status.st_uid == 0:
        return
    for parent, folders, files in os.walk(repository.common_dir):
        for name in (*folders, *files):
            path = Path(parent, name)
            if path.lstat().st_uid == 0:
                os.lchown(path, status.st_uid, status.st_gid)
