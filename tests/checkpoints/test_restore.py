"""For any change to any tree, the patch reproduces it and going back restores the tree."""

import asyncio
import shutil
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from harness import git, tree
from synapse.checkpoints.baseline import Baseline
from synapse.checkpoints.patch import make_patch
from synapse.checkpoints.restore import apply_edits, find_conflicts, reversed_edits
from synapse.config.process_env import ProcessEnv
from synapse.store.checkpoint_store import CheckpointStore
from synapse.workspace.git import Git
from synapse.workspace.scan import ExemptPaths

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


async def run(base, root, moves):
    host = ProcessEnv({"HOME": str(base)}, root, base, base / "data")
    private = await Git(Path(shutil.which("git")), host, root, base / "git").prepare()
    vault = CheckpointStore(base / "vault", 2**30)
    baseline = await Baseline.take(private, ExemptPaths(), vault)
    take(root, moves)
    edits, _ = await baseline.edits(vault)
    return edits, vault, await make_patch(edits, private, vault)


@settings(max_examples=60)
@given(committed=steps, staged=steps, unstaged=steps, moves=st.lists(step, min_size=1))
def test_patch_and_rollback(tmp_path_factory, committed, staged, unstaged, moves):
    base = tmp_path_factory.mktemp("case")
    root = base / "work"
    git(base, "init", "-q", root)
    (root / ".gitignore").write_text("*.log\n")
    (root / "mine.log").write_text("ignored")
    take(root, committed)
    git(root, "add", "-A")
    git(root, "commit", "-qm", "first")
    take(root, staged)
    git(root, "add", "-A")
    take(root, unstaged)
    before, of_git = tree(root), tree(root / ".git")
    twin = shutil.copytree(root, base / "twin", symlinks=True)
    # A patch cannot speak of empty folders, and one would be in the way of a file of its name.
    subprocess.run(["find", twin, "-type", "d", "-empty", "!", "-path", "*/.git/*", "-delete"])

    edits, vault, patch = asyncio.run(run(base, root, moves))
    (base / "patch").write_bytes(patch)
    # git cannot put a folder in the place of a link to itself, whatever the patch.
    is_loop = (twin / "a").is_symlink() and (twin / "a").readlink() == Path("a")
    if not (is_loop and any(name.startswith("a/") for name in edits)):
        git(twin, "apply", "--allow-empty", "--whitespace=nowarn", base / "patch")
        assert as_git_sees(twin) == as_git_sees(root)

    back = reversed_edits(edits)
    assert find_conflicts(root, back, vault) == apply_edits(root, back, vault) == {}
    assert (tree(root), tree(root / ".git")) == (before, of_git)
