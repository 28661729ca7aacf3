"""Tracking which files a run added, modified or deleted, whichever tool or command did it.

Files that git ignores are left out.
"""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from synapse.checkpoints.baseline import Baseline
from synapse.core.result import Change, ChangeKind
from synapse.store.checkpoint_store import CheckpointStore, Edit, Edits, compose
from synapse.store.files import TEMPORARY_NAME
from synapse.workspace.files import absolute_path, open_parent
from synapse.workspace.git import Git
from synapse.workspace.scan import ExemptPaths, TreeScan, parents

BASELINE = "baseline"
"""The name of the checkpoint that holds the baselines of a run in progress, or of a killed run.

Its modification time is the run's heartbeat, which shows when a killed run died.
"""

Value = TypeVar("Value")

_HEARTBEAT_SECONDS = 0.1
_HEARTBEAT_SLACK_NS = 400_000_000
"""How long after its last heartbeat a killed run may still have changed files."""


class ChangeTracker:
    """A tracker of one run's changes to the files, in all of the workspace's roots.

    `gits` has one item for each root, the main root first. `name` is the name that this run's
    checkpoint will have.
    """

    def __init__(
        self, gits: Iterable[Git], exempt: ExemptPaths, checkpoints: CheckpointStore, name: str
    ) -> None:
        self.name = name
        self.checkpoints = checkpoints
        self.earlier_edits: Edits = {}
        """The edits that earlier runs made for the same prompt."""
        self.moves: dict[Path, Path] = {}
        """The user's ignored files that this run has moved, as of the last call of `edits`."""
        self.unlisted: set[Path] = set()
        """The paths that are ignored or new, as of the last call of `begin` or `edits`."""
        self._gits = list(gits)
        self._exempt = exempt
        self._baselines: list[Baseline] = []
        self._next_heartbeat: asyncio.TimerHandle | None = None
        self.root = self._gits[0].root

    @property
    def has_begun(self) -> bool:
        """Whether the baselines have been taken."""
        return bool(self._baselines)

    async def begin(self) -> None:
        """Take and save a baseline of each root, unless that is already done.

        Call this just before the first change, so that a run that only reads never pays for it.
        """
        if self._baselines:
            return
        baselines = [await Baseline.take(git, self._exempt, self.checkpoints) for git in self._gits]
        trees = [baseline.to_json() for baseline in baselines]
        self.checkpoints.save(BASELINE, {"name": self.name, "trees": trees})
        self._baselines = baselines
        self.unlisted = {each.git.root / name for each in baselines for name in each.start.ignored}
        self._heartbeat()

    def _heartbeat(self) -> None:
        with suppress(OSError):
            os.utime(self.checkpoints.file(BASELINE))
        loop = asyncio.get_running_loop()
        self._next_heartbeat = loop.call_later(_HEARTBEAT_SECONDS, self._heartbeat)

    def stop(self) -> None:
        """Stop the heartbeat."""
        if self._next_heartbeat:
            self._next_heartbeat.cancel()

    async def edits(self, *, keep: bool = False) -> Edits:
        """Return the edits of this run alone. With `keep`, also store their contents."""
        store = self.checkpoints if keep else None
        edits: dict[str, Edit] = {}
        self.moves = {}
        unlisted = set()
        for baseline in self._baselines:
            tree = baseline.git.root
            tree_edits, now = await baseline.edits(store)
            edits |= _relative_to_root(tree_edits, tree, self.root)
            self.moves |= {tree / old: tree / new for old, new in baseline.moves(now).items()}
            new_names = now.entries.keys() - baseline.start.entries.keys()
            unlisted |= {tree / name for name in (*now.ignored, *new_names)}
        self.unlisted = unlisted
        return edits

    def first_blobs(self) -> dict[str, str]:
        """Return the blob id that each file had when the baselines were taken, where known."""
        blobs: dict[str, str] = {}
        for baseline in self._baselines:
            blobs |= _relative_to_root(baseline.blobs, baseline.git.root, self.root)
        return blobs

    async def changed(self) -> dict[Path, ChangeKind]:
        """Return how each file has changed for the current prompt, including its earlier runs."""
        edits, _ = compose([self.earlier_edits, await self.edits()])
        return {
            absolute_path(self.root, name): edit.kind for name, edit in edits.items() if edit.kind
        }


async def recover(
    checkpoints: CheckpointStore, exempt: ExemptPaths, git_at: Callable[[Path], Git]
) -> tuple[str, Edits, Sequence[str]]:
    """Work out a killed run's edits from the baselines that it saved.

    Return the name for its checkpoint, its edits, and the files that changed after it died.
    Temporary files that it left behind are deleted.
    """
    document = checkpoints.load(BASELINE)
    assert document is not None
    died_ns = checkpoints.file(BASELINE).stat().st_mtime_ns + _HEARTBEAT_SLACK_NS
    edits: dict[str, Edit] = {}
    changed_later: list[str] = []
    for tree in document["trees"]:
        root = Path(tree["root"])
        # Skip a root that was replaced: in a fresh checkout, every untracked file looks deleted.
        if not root.is_dir() or root.stat().st_ino != tree["inode"]:
            continue
        baseline = Baseline.from_json(tree, await git_at(root).prepare(), exempt)
        tree_edits, now = await baseline.edits(checkpoints)
        tree_edits = _delete_temporary_files(root, tree_edits)
        run_edits, late_names = _split_at_death(tree_edits, now, died_ns)
        main_root = Path(document["trees"][0]["root"])
        edits |= _relative_to_root(run_edits, root, main_root)
        changed_later += late_names
    return document["name"], edits, changed_later


def _delete_temporary_files(root: Path, edits: Edits) -> Edits:
    """Delete the files that interrupted writes left behind, and return the other edits."""
    remaining = {}
    for name, edit in edits.items():
        file_name = Path(name).name
        if TEMPORARY_NAME.fullmatch(file_name) and not edit.before:
            with open_parent(root / name) as folder:
                os.unlink(file_name, dir_fd=folder)
        else:
            remaining[name] = edit
    return remaining


def _split_at_death(edits: Edits, now: TreeScan, died_ns: int) -> tuple[Edits, list[str]]:
    """Return the edits made up to `died_ns`, and the names of the files that changed later."""
    recent = {
        name for name, stamp in now.entries.items() if stamp.changed_ns > died_ns and name in edits
    }
    run_edits = {}
    late_names = []
    for name, edit in edits.items():
        # Parents count, because a folder that is moved in brings files whose own times are old.
        if recent.isdisjoint((name, *parents(name))):
            run_edits[name] = edit
        elif edit.kind:
            late_names.append(name)
    return run_edits, late_names


def changes_of(edits: Edits, root: Path) -> tuple[Change, ...]:
    """Return `edits` as the sorted changes of a run's result. Paths outside `root` are absolute."""
    changes = []
    for name, edit in edits.items():
        if kind := edit.kind:
            path = absolute_path(root, name) if name.startswith("../") else name
            changes.append(Change(printable_name(path), kind))
    return tuple(sorted(changes, key=lambda change: change.path))


def printable_name(path: Path | str) -> str:
    """Return a path as text, in which bytes that are not UTF-8 are replaced."""
    return os.fsencode(path).decode(errors="replace")


def _relative_to_root(values: Mapping[str, Value], tree: Path, root: Path) -> dict[str, Value]:
    """Return `values`, whose names are relative to `tree`, with names relative to `root`."""
    if tree == root:
        return dict(values)
    return {os.path.relpath(tree / name, root): value for name, value in values.items()}
