"""Carries edits out on a tree, forwards or backwards. It follows no link and removes no tree."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from synapse.store.checkpoint_store import CheckpointStore, Edit, Edits, Version, algorithm_of
from synapse.store.files import replace_file, temporary_name
from synapse.workspace.files import make_folder, parent_of, path_of
from synapse.workspace.scan import version_of

CHANGED = "changed since"
NOT_KEPT = "its contents were not kept"


def reversed_edits(edits: Edits) -> Edits:
    return {name: Edit(edit.after, edit.before) for name, edit in edits.items()}


def is_at(path: Path, version: Version | None) -> bool:
    now = version_of(path, algorithm_of(version.blob if version else ""))
    return now == version


def obstacles(root: Path, edits: Edits, checkpoints: CheckpointStore) -> dict[str, str]:
    """Why each edit that cannot be carried out cannot. One that is done already is no obstacle."""
    found = {}
    for name, (before, after) in edits.items():
        path = path_of(root, name)
        if is_at(path, after):
            continue
        if not is_at(path, before):
            found[name] = CHANGED
        elif after and not after.is_folder and not checkpoints.is_whole(after.blob):
            found[name] = NOT_KEPT
        elif after and not after.is_folder and before and before.is_folder:
            inside = (os.path.relpath(entry, root) for entry in path.rglob("*"))
            found |= {} if all(other in edits for other in inside) else {name: CHANGED}
    return found


def carry_out(root: Path, edits: Edits, checkpoints: CheckpointStore) -> dict[str, str]:
    """Each file changes at once, so doing it again after a kill finishes the job.

    Returns what failed, and why.
    """
    targets = {path_of(root, name): edit.after for name, edit in edits.items()}
    paths = sorted(path for path, target in targets.items() if not is_at(path, target))
    failures: dict[str, str] = {}

    @contextmanager
    def attempt(path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            failures[os.path.relpath(path, root)] = error.strerror or str(error)

    for path in paths:
        with attempt(path):
            _open_up(path)
    for path in reversed(paths):
        with attempt(path):
            _clear(path, targets[path])
    for path in paths:
        if target := targets[path]:
            with attempt(path):
                _place(path, target, checkpoints)
    for path in reversed(paths):
        if (target := targets[path]) and target.is_folder:
            with attempt(path):
                _set_folder_mode(path, stat.S_IMODE(target.mode))
    return failures


def _open_up(path: Path) -> None:
    """The run may have locked a folder against its own user."""
    now = version_of(path, "sha1") if path.is_dir() else None
    if now and now.is_folder and now.mode & stat.S_IRWXU != stat.S_IRWXU:
        _set_folder_mode(path, stat.S_IMODE(now.mode) | stat.S_IRWXU)


def _set_folder_mode(path: Path, mode: int) -> None:
    with parent_of(path) as folder:
        if stat.S_ISDIR(os.stat(path.name, dir_fd=folder, follow_symlinks=False).st_mode):
            os.chmod(path.name, mode, dir_fd=folder)


def _clear(path: Path, target: Version | None) -> None:
    """Remove what a rename would not replace. A folder that holds other files stays."""
    try:
        with parent_of(path) as folder:
            is_folder = stat.S_ISDIR(
                os.stat(path.name, dir_fd=folder, follow_symlinks=False).st_mode
            )
            if target is None or target.is_folder != is_folder:
                (os.rmdir if is_folder else os.unlink)(path.name, dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY):
            raise


def _place(path: Path, target: Version, checkpoints: CheckpointStore) -> None:
    if target.is_folder:
        make_folder(path)
        return
    data = checkpoints.path(target.blob).read_bytes()
    with parent_of(path, create=True) as folder:
        if not stat.S_ISLNK(target.mode):
            replace_file(folder, path.name, data, mode=stat.S_IMODE(target.mode), exact=True)
            return
        os.symlink(data, temporary := temporary_name(), dir_fd=folder)
        try:
            if os.geteuid() == 0:
                owner = os.fstat(folder)
                os.chown(
                    temporary, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False
                )
            os.replace(temporary, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(temporary, dir_fd=folder)
            raise


def move_back(moves: dict[Path, Path]) -> dict[Path, Path]:
    """Returns those that could not be, because their place is taken."""
    left = dict(moves)
    for old, new in moves.items():
        with suppress(OSError), parent_of(new) as source, parent_of(old, create=True) as target:
            if not os.path.lexists(old):
                os.rename(new.name, old.name, src_dir_fd=source, dst_dir_fd=target)
                del left[old]
    return left
