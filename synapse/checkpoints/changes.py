"""Which files a run added, modified or deleted, by whatever means. Ignored files are left out."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from synapse.checkpoints.baseline import Baseline
from synapse.core.result import Change, Kind
from synapse.store.checkpoint_store import CheckpointStore, Edit, Edits, compose
from synapse.store.files import TEMPORARY
from synapse.workspace.files import parent_of, path_of
from synapse.workspace.git import Git
from synapse.workspace.scan import Exempt, parents

BASELINE = "baseline"
"""The checkpoint of a run that is under way, or was killed. Its time is the run's pulse."""

_PULSE_SECONDS = 0.1
_SLACK_NS = 400_000_000


class ChangeTracker:
    def __init__(
        self, gits: Iterable[Git], exempt: Exempt, checkpoints: CheckpointStore, name: str
    ) -> None:
        """The first of `gits` is the workspace's root. `name` is for this run's checkpoint."""
        self.name = name
        self.checkpoints = checkpoints
        self.earlier: Edits = {}
        """What runs before this one did for the same prompt."""
        self.moves: dict[Path, Path] = {}
        """The user's ignored files that this run has moved, as of the last look."""
        self._gits = list(gits)
        self._exempt = exempt
        self._baselines: list[Baseline] = []
        self._pulse: asyncio.TimerHandle | None = None
        self.root = self._gits[0].root

    @property
    def has_begun(self) -> bool:
        return bool(self._baselines)

    async def begin(self) -> None:
        """Note the workspace as it is, unless that is done. A run that only reads never pays."""
        if not self._baselines:
            baselines = [
                await Baseline.take(git, self._exempt, self.checkpoints) for git in self._gits
            ]
            trees = [baseline.to_json() for baseline in baselines]
            self.checkpoints.save(BASELINE, {"name": self.name, "trees": trees})
            self._baselines = baselines
            self._beat()

    def _beat(self) -> None:
        with suppress(OSError):
            os.utime(self.checkpoints.file(BASELINE))
        self._pulse = asyncio.get_running_loop().call_later(_PULSE_SECONDS, self._beat)

    def stop(self) -> None:
        if self._pulse:
            self._pulse.cancel()

    async def edits(self, *, keep: bool = False) -> Edits:
        """This run's alone. With `keep`, their contents go into the vault."""
        found: dict[str, Edit] = {}
        self.moves = {}
        for baseline in self._baselines:
            tree = baseline.git.root
            edits, now = await baseline.edits(self.checkpoints if keep else None)
            found |= _from_root(edits, tree, self.root)
            self.moves |= {tree / old: tree / new for old, new in baseline.moves(now).items()}
        return found

    async def changed(self) -> dict[Path, Kind]:
        """For the prompt as a whole."""
        edits, _ = compose([self.earlier, await self.edits()])
        return {path_of(self.root, name): e.kind for name, e in edits.items() if e.kind}


async def recover(
    checkpoints: CheckpointStore, exempt: Exempt, git_at: Callable[[Path], Git]
) -> tuple[str, Edits, Sequence[str]]:
    """A killed run's name and edits, and the files that changed too late to be among them."""
    document = checkpoints.load(BASELINE)
    assert document is not None
    died_ns = checkpoints.file(BASELINE).stat().st_mtime_ns + _SLACK_NS
    found: dict[str, Edit] = {}
    late: list[str] = []
    for tree in document["trees"]:
        root = Path(tree["root"])
        # Against a fresh checkout, every untracked file would look deleted.
        if not root.is_dir() or root.stat().st_ino != tree["inode"]:
            continue
        baseline = Baseline.from_json(tree, await git_at(root).prepare(), exempt)
        edits, now = await baseline.edits(checkpoints)
        own = {}
        # A folder that is moved in brings files whose own times are old.
        recent = {
            name
            for name, stamp in now.entries.items()
            if stamp.changed_ns > died_ns and name in edits
        }
        for name, edit in edits.items():
            if TEMPORARY.fullmatch(Path(name).name) and not edit.before:
                with parent_of(root / name) as folder:
                    os.unlink(Path(name).name, dir_fd=folder)
            elif not recent.isdisjoint((name, *parents(name))):
                late += [name] if edit.kind else []
            else:
                own[name] = edit
        found |= _from_root(own, root, Path(document["trees"][0]["root"]))
    return document["name"], found, late


def changes_of(edits: Edits, root: Path) -> tuple[Change, ...]:
    """A path outside the main root is absolute."""
    changes = []
    for name, edit in edits.items():
        path = path_of(root, name) if name.startswith("../") else name
        changes += (
            [Change(os.fsencode(path).decode(errors="replace"), edit.kind)] if edit.kind else []
        )
    return tuple(sorted(changes, key=lambda change: change.path))


def _from_root(edits: Edits, tree: Path, root: Path) -> Edits:
    if tree == root:
        return edits
    return {os.path.relpath(tree / name, root): edit for name, edit in edits.items()}
