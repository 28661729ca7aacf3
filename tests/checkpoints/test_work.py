"""For any change to any tree, a clean copy shows the chosen side of it, in both its forms."""

import asyncio
import shutil
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from harness import tree
from harness.attempt import open_git
from harness.trees import as_git_sees, step, steps, take
from synapse.checkpoints.baseline import Baseline
from synapse.checkpoints.work import Work
from synapse.sandbox.backends import mount_overlays
from synapse.store.checkpoint_store import CheckpointStore
from synapse.workspace.clean_copy import CleanCopy
from synapse.workspace.scan import ExemptPaths


def through_overlay(copy, folder):
    """Mount the copy as a sandbox would, and return a plain copy of what is seen there."""
    overlay = copy.as_overlay(folder)
    mount = [
        sys.executable,
        "-IS",
        mount_overlays.__file__,
        overlay.merged,
        overlay.mount_options(),
        "none",
    ]
    subprocess.run(
        [*mount, "--", shutil.which("cp"), "-a", overlay.merged, folder / "seen"], check=True
    )
    return folder / "seen"


@settings(max_examples=15)
@given(start=steps, moves=st.lists(step, min_size=1), choices=st.randoms(use_true_random=False))
def test_clean_copy_shows_the_chosen_edits(tmp_path_factory, start, moves, choices):
    base = tmp_path_factory.mktemp("case")
    root = base / "a,b:c\\ é"
    root.mkdir()
    take(root, start)
    before = as_git_sees(root)
    store = CheckpointStore(base / "store", 2**30)
    baseline = asyncio.run(Baseline.take(open_git(base, root), ExemptPaths(), store))
    take(root, moves)
    edits, _ = asyncio.run(baseline.edits(store))
    work = Work(edits, store, root, root)
    workspace = tree(root)

    some = [name for name in work.names if choices.random() < 0.5]
    selections = [([], before), (work.names, as_git_sees(root)), (some, None)]
    for number, (names, expected) in enumerate(selections):
        copy = CleanCopy(root, (), None, work.select(names).overrides)
        in_full = copy.as_folder(base / f"full-{number}", ())
        assert expected is None or as_git_sees(in_full) == expected
        assert tree(through_overlay(copy, base / f"overlay-{number}")) == tree(in_full)
    assert tree(root) == workspace
