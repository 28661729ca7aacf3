"""A tree as it was before a run's first change, and how it differs now."""

import asyncio
import stat
import time
from io import BytesIO

from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.store.checkpoint_store import CheckpointStore, Edit, Edits, Version
from synapse.workspace.files import walk
from synapse.workspace.git import Git, GitError
from synapse.workspace.scan import Exempt, Scan, Stamp, Trace, parents, scan, version_of

MAX_COPIED = 64 * 2**20
"""A larger file that git does not have is not copied ahead of every run."""

_CLOCK_STEP_NS = 10_000_000
"""File times come from a clock that lags by up to this."""


class Baseline(Frozen):
    git: Git
    exempt: Exempt
    start: Scan
    blobs: dict[str, str]
    taken_ns: int

    @classmethod
    async def take(cls, git: Git, exempt: Exempt, checkpoints: CheckpointStore) -> "Baseline":
        """What git has already is borrowed from it, so a clean repository is never read."""
        try:
            tracked = await git.tracked()
        except GitError:  # A damaged index only costs us its hashes.
            tracked = {}
        start = await scan(git, exempt, tracked)
        # A size that differs gives away converted line ends, which git calls no change.
        blobs = {
            name: found[0]
            for name, stamp in start.entries.items()
            if (found := tracked.get(name)) and found[1] == stamp.size
        }
        baseline = cls(git, exempt, start, blobs, time.time_ns() - _CLOCK_STEP_NS)
        await asyncio.to_thread(baseline._copy_the_rest, checkpoints)
        return baseline

    def _copy_the_rest(self, checkpoints: CheckpointStore) -> None:
        """The smallest first, and into half of the room: the run's own files need some too."""
        entries, reserve = self.start.entries, checkpoints.room // 2
        names = [n for n in entries if n not in self.blobs and not stat.S_ISDIR(entries[n].mode)]
        for name in sorted(names, key=lambda name: entries[name].size):
            if entries[name].size > min(MAX_COPIED, checkpoints.room - reserve):
                break
            if version := version_of(self.git.root / name, self.git.algorithm, checkpoints):
                self.blobs[name] = version.blob

    async def edits(self, checkpoints: CheckpointStore | None = None) -> tuple[Edits, Scan]:
        """With a vault, both sides of each edit are kept in it."""
        now = await scan(self.git, self.exempt, self.start.entries)
        edits = await asyncio.to_thread(self._compare, now, checkpoints)
        if checkpoints and self.git.repository:
            wanted = {edit.before.blob for edit in edits.values() if edit.before} - {""}
            if missing := [blob for blob in wanted if not checkpoints.has(blob)]:
                await self._fetch(missing, checkpoints)
        return edits, now

    def _compare(self, now: Scan, checkpoints: CheckpointStore | None) -> Edits:
        edits, old, new = {}, self.start.entries, now.entries
        moved = set(self.moves(now).values())
        for name in {name for name, _ in old.items() ^ new.items()}:
            # A file that was ignored is the user's, whatever has become of the rules or of it.
            is_users = self.start.ignores(name) or not moved.isdisjoint((name, *parents(name)))
            if is_users and name not in old:
                continue
            before = Version(old[name].mode, self.blobs.get(name, "")) if name in old else None
            after = version_of(self.git.root / name, self.git.algorithm, checkpoints)
            if before != after or (before and not before.blob and not before.is_folder):
                edits[name] = Edit(before, after)
        return edits

    def moves(self, now: Scan) -> dict[str, str]:
        """Where ignored files and folders went, as with a renamed parent. Nothing holds a copy."""
        root, old = self.git.root, self.start.ignored
        gone = {
            trace.inode: name
            for name, trace in old.items()
            if name not in now.ignored and name not in now.entries
        }
        if not gone:
            return {}
        present: dict[str, Stamp | Trace] = {**now.entries, **now.ignored}
        found = {}
        for name, entry in present.items():
            if (origin := gone.get(entry.inode)) and name not in self.start.entries:
                # The inode of something deleted is soon used again, but not with its old times.
                times = (
                    each.stat(follow_symlinks=False).st_mtime_ns for each in walk([root / name])
                )
                if Trace.of(root / name) == old[origin] or any(t < self.taken_ns for t in times):
                    found[origin] = name
        return found

    async def _fetch(self, blobs: list[str], checkpoints: CheckpointStore) -> None:
        def keep(data: bytes) -> None:
            checkpoints.keep(BytesIO(data), len(data), self.git.algorithm)

        try:
            await self.git.copy_blobs(blobs, keep)
        except GitError:  # The run has wrecked the repository. What is missing is reported later.
            return

    def to_json(self) -> Json:
        return {
            "root": str(self.git.root),
            "inode": self.git.root.stat().st_ino,
            "entries": self.start.entries,
            "ignored": self.start.ignored,
            "taken_ns": self.taken_ns,
            "blobs": self.blobs,
        }

    @classmethod
    def from_json(cls, document: Json, git: Git, exempt: Exempt) -> "Baseline":
        entries = {name: Stamp(*stamp) for name, stamp in document["entries"].items()}
        ignored = {name: Trace(*trace) for name, trace in document["ignored"].items()}
        return cls(git, exempt, Scan(entries, ignored), document["blobs"], document["taken_ns"])
