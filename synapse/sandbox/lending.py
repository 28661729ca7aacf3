"""Gives other users' files in a workspace to its owner, for as long as a run lasts.

When root works in another user's tree, commands run as that user, who cannot write what an
earlier step made as root. Each change of owner is logged first. The last run in the workspace to
end undoes them all, including those of a run that was killed.
"""

import asyncio
import fcntl
import hashlib
import json
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path

from synapse.policy.boundary import Boundary
from synapse.sandbox.confinement import Confinement
from synapse.sandbox.mounts import Mount
from synapse.store.files import append, lines_backwards, open_log
from synapse.workspace.files import is_within, open_parent, walk

_KEEP_GROUP = -1


async def lend_to_owner(confinement: Confinement, uid: int, stack: AsyncExitStack) -> None:
    """Give `uid` what other users own in the writable part of the workspace, until `stack` ends."""
    boundary = confinement.boundary
    if not boundary.writable:
        return
    name = hashlib.sha256(os.fsencode(boundary.root)).hexdigest()[:32]
    loan = Loan(confinement.env.data_dir / "owners" / f"{name}.jsonl", uid)
    stack.callback(loan.end)
    for tree, excluded in _writable_trees(await confinement.mounts(), boundary):
        await asyncio.to_thread(loan.add_tree, tree, excluded)


def _writable_trees(
    mounts: Sequence[Mount], boundary: Boundary
) -> Iterator[tuple[Path, set[Path]]]:
    """Yield each host folder that commands write, with the paths in it that other mounts cover."""
    covered = [mount.path for mount in mounts if mount.kind not in ("write", "pin")]
    for mount in mounts:
        if mount.kind == "write" and mount.path in boundary.roots:
            tree = mount.source or mount.path
            inside = [path for path in covered if is_within(path, [mount.path])]
            yield tree, {tree / path.relative_to(mount.path) for path in inside}


class Loan:
    """The files that `uid` owns for now. `log` lists them, and each run holds a lock on it."""

    def __init__(self, log: Path, uid: int) -> None:
        self._uid = uid
        self._log = open_log(log)
        fcntl.flock(self._log, fcntl.LOCK_SH)

    def add_tree(self, tree: Path, excluded: Collection[Path]) -> None:
        """Lend `tree` and everything in it, except `excluded` and git's folders."""
        excluded_paths = {str(path) for path in excluded}
        self._add(tree)
        for entry in walk([tree], skip=excluded):
            if entry.name == ".git" or entry.path in excluded_paths:
                continue
            with suppress(OSError):
                if self._can_lend(entry.stat(follow_symlinks=False)):
                    self._add(Path(entry.path))

    def end(self) -> None:
        """Give every file back, unless another run still uses the workspace."""
        try:
            fcntl.flock(self._log, fcntl.LOCK_UN)
            with suppress(BlockingIOError):
                fcntl.flock(self._log, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for line in lines_backwards(self._log):
                    with suppress(OSError, ValueError):
                        path, inode, uid = json.loads(line)
                        self._give_back(Path(path), inode, uid)
                os.ftruncate(self._log, 0)
        finally:
            os.close(self._log)

    def _can_lend(self, status: os.stat_result) -> bool:
        if status.st_uid == self._uid:
            return False
        if stat.S_ISDIR(status.st_mode):
            return True
        # A file's other name may be outside the workspace, and `chown` would clear these bits.
        is_special = status.st_nlink > 1 or status.st_mode & (stat.S_ISUID | stat.S_ISGID)
        return stat.S_ISREG(status.st_mode) and not is_special

    def _add(self, path: Path) -> None:
        with suppress(OSError), _opened(path) as descriptor:
            status = os.fstat(descriptor)
            if self._can_lend(status):
                line = json.dumps([str(path), status.st_ino, status.st_uid]) + "\n"
                append(self._log, line.encode())
                os.fchown(descriptor, self._uid, _KEEP_GROUP)

    def _give_back(self, path: Path, inode: int, uid: int) -> None:
        """Give `uid` the file that was lent, or the one that has replaced it."""
        with _opened(path) as descriptor:
            status = os.fstat(descriptor)
            has_one_name = stat.S_ISDIR(status.st_mode) or status.st_nlink == 1
            if status.st_uid == self._uid and (has_one_name or status.st_ino == inode):
                os.fchown(descriptor, uid, _KEEP_GROUP)  # This also clears a set-user-id bit.


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    """Open a file or a folder, without following a link anywhere in its path."""
    with open_parent(path) as folder:
        descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
