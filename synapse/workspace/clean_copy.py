"""Builds a clean copy: one of the workspace's roots, with some paths replaced or removed.

It is an overlay where that is possible, and otherwise a full copy. Both show the same files.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.store.files import remove_tree
from synapse.workspace import overlay
from synapse.workspace.copy import copy_folder_attributes, copy_tree, give_owner
from synapse.workspace.files import open_file, real_path, walk
from synapse.workspace.overlay import Overlay


class Entry(Frozen):
    """A file, link or folder to put in a copy."""

    mode: int
    contents: Path | bytes = b""
    """A file's bytes or a link's text, or the real path of a file that holds them."""


Overrides = Mapping[Path, Entry | None]
"""What a copy has in place of some of the workspace's paths. None is nothing."""


class CleanCopy(Frozen):
    """What a clean copy of one root consists of. Each part covers the ones before it."""

    root: Path
    removed: Collection[Path]
    """The paths of the root that are left out."""
    restored: Path | None
    """A folder that is laid over what remains, with the times of its files kept."""
    overrides: Overrides
    """These files are written anew, so a build tool takes them to be newer than its output."""

    def as_overlay(self, folder: Path) -> Overlay:
        """Build it as an overlay, whose folders go into `folder`."""
        markers = folder / "removed"
        markers.mkdir(parents=True)
        for path in self._left_out():
            if real_path(path.parent) == path.parent and os.path.lexists(path):
                overlay.hide(self._place(markers, path))
        restored = [self.restored] if self.restored else []
        result = Overlay.create([*restored, markers, self.root], folder)
        self._write_overrides(result.upper)
        return result

    def as_folder(self, folder: Path, hidden: Collection[Path]) -> Path:
        """Build it as a full copy in `folder`, without the `hidden` paths, and return the copy."""
        target = folder / "copy"
        folder.mkdir(parents=True)
        copy_tree(self.root, target, {*self._left_out(), *hidden})
        if self.restored:
            copy_tree(self.restored, target)
        self._write_overrides(target)
        return target

    def _left_out(self) -> set[Path]:
        """Return the outermost paths that are not taken from the root."""
        paths = set(self.removed)
        for path, entry in self.overrides.items():
            stays_a_folder = entry is not None and stat.S_ISDIR(entry.mode) and _is_folder(path)
            if not stays_a_folder:
                paths.add(path)
        return {path for path in self._inside(paths) if paths.isdisjoint(path.parents)}

    def _write_overrides(self, target: Path) -> None:
        # Parents come first. So where a file is in the way of another one, a folder replaces it.
        for path in sorted(self._inside(self.overrides)):
            if entry := self.overrides[path]:
                _write_entry(self._place(target, path), entry)

    def _place(self, target: Path, path: Path) -> Path:
        """Return where `path` goes in `target`, after making the folders above it."""
        original = self.root
        for name in path.relative_to(self.root).parts[:-1]:
            original /= name
            target /= name
            if _is_folder(target):
                continue
            _write_entry(target, Entry(stat.S_IFDIR | 0o755))
            if _is_folder(original):
                copy_folder_attributes(original, target)
        return target / path.name

    def _inside(self, paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if self.root in path.parents]


def laid_over(root: Path, folder: Path) -> dict[Path, Entry]:
    """Return the overrides that put each file and link below `folder` in its place in `root`."""
    entries = {}
    folder = real_path(folder)
    for entry in walk([folder]):
        source = Path(entry.path)
        mode = entry.stat(follow_symlinks=False).st_mode
        path = root / source.relative_to(folder)
        if stat.S_ISLNK(mode):
            entries[path] = Entry(mode, os.fsencode(os.readlink(source)))
        elif stat.S_ISREG(mode) and entry.name != ".git":
            entries[path] = Entry(mode, source)
    return entries


def _write_entry(path: Path, entry: Entry) -> None:
    """Create `entry` at `path`, in place of whatever is there. It gets its folder's owner."""
    if _is_folder(path):
        if stat.S_ISDIR(entry.mode):
            return
        remove_tree(path)
    path.unlink(missing_ok=True)
    contents = entry.contents
    if stat.S_ISDIR(entry.mode):
        path.mkdir()
        path.chmod(stat.S_IMODE(entry.mode) | stat.S_IRWXU)
    elif stat.S_ISLNK(entry.mode):
        os.symlink(contents if isinstance(contents, bytes) else contents.read_bytes(), path)
    else:
        _write_contents(path, contents)
        path.chmod(entry.mode & 0o777)
    give_owner(path, path.parent.lstat())


def _write_contents(path: Path, contents: Path | bytes) -> None:
    with path.open("xb") as file:
        if isinstance(contents, bytes):
            file.write(contents)
            return
        with open_file(contents) as source:
            shutil.copyfileobj(source, file)


def _is_folder(path: Path) -> bool:
    return not os.path.islink(path) and os.path.isdir(path)
