"""Random changes to a directory tree, for property tests."""

import shutil
import stat
from contextlib import suppress
from pathlib import Path

from hypothesis import strategies as st

from harness.command import tree

names = st.sampled_from(["a", "b c", "é", '-q"\n', "README.md"])
paths = st.lists(names, min_size=1, max_size=2).map(lambda parts: Path(*parts))
contents = st.sampled_from([b"", b"one\ntwo\n", b"one\r\ntwo", b"\xef\xbb\xbfone\n"]) | st.binary()
step = st.tuples(
    paths, st.sampled_from(["write", "write", "link", "folder", "delete", "chmod"]), contents
)
steps = st.lists(step, max_size=5)


def take(root, moves):
    """Whatever is in the way of a step is replaced."""
    for relative, kind, content in moves:
        path = root / relative
        if path.parent != root and (path.parent.is_symlink() or not path.parent.is_dir()):
            path.parent.unlink(missing_ok=True)
            path.parent.mkdir()
        if kind == "chmod":
            if path.is_file() and not path.is_symlink():
                path.chmod((0o755, 0o600, 0o444)[len(content) % 3])
            continue
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()
        if kind == "write":
            path.write_bytes(content)
        elif kind == "link":
            path.symlink_to(("a", "../nowhere")[len(content) % 2])
        elif kind == "folder":
            path.mkdir()


def as_git_sees(root):
    """Without folders, and with no permission but to execute."""
    entries = tree(root).items()
    return {name: (mode & 0o100, data) for name, (mode, data) in entries if data is not True}
