"""A tree as it was before a run's first change, and how it differs now."""

import asyncio
import stat
from dataclasses import dataclass
from io import BytesIO

from synapse.core.messages import Json
from synapse.store.checkpoints import Edit, Edits, Vault, Version
from synapse.workspace.git import Git, GitError
from synapse.workspace.scan import Exempt, Scan, Stamp, scan, version_of

MAX_COPIED = 64 * 2**20
"""A larger file that git does not have is not copied ahead of every run."""


@dataclass(frozen=True)
class Baseline:
    git: Git
    exempt: Exempt
    start: Scan
    blobs: dict[str, str]

    @classmethod
    async def take(cls, git: Git, exempt: Exempt, vault: Vault) -> "Baseline":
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
        baseline = cls(git, exempt, start, blobs)
        await asyncio.to_thread(baseline._copy_the_rest, vault)
        return baseline

    def _copy_the_rest(self, vault: Vault) -> None:
        """The smallest first, and into half of the room: the run's own files need some too."""
        entries, reserve = self.start.entries, vault.room // 2
        names = [n for n in entries if n not in self.blobs and not stat.S_ISDIR(entries[n].mode)]
        for name in sorted(names, key=lambda name: entries[name].size):
            if entries[name].size > min(MAX_COPIED, vault.room - reserve):
                break
            if version := version_of(self.git.root / name, self.git.algorithm, vault):
                self.blobs[name] = version.blob

    async def edits(self, vault: Vault | None = None) -> tuple[Edits, Scan]:
        """With a vault, both sides of each edit are kept in it."""
        now = await scan(self.git, self.exempt, self.start.entries)
        edits = await asyncio.to_thread(self._compare, now, vault)
        if vault and self.git.repository:
            wanted = {edit.before.blob for edit in edits.values() if edit.before} - {""}
            if missing := [blob for blob in wanted if not vault.has(blob)]:
                await self._fetch(missing, vault)
        return edits, now

    def _compare(self, now: Scan, vault: Vault | None) -> Edits:
        edits, old, new = {}, self.start.entries, now.entries
        for name in old.keys() | new.keys():
            # A file that was ignored is the user's, whatever has become of the rules.
            if old.get(name) == new.get(name) or (name not in old and self.start.ignores(name)):
                continue
            before = Version(old[name].mode, self.blobs.get(name, "")) if name in old else None
            after = version_of(self.git.root / name, self.git.algorithm, vault)
            if before != after or (before and not before.blob and not before.is_folder):
                edits[name] = Edit(before, after)
        return edits

    async def _fetch(self, blobs: list[str], vault: Vault) -> None:
        def keep(data: bytes) -> None:
            vault.keep(BytesIO(data), len(data), self.git.algorithm)

        try:
            await self.git.copy_blobs(blobs, keep)
        except GitError:  # The run has wrecked the repository. What is missing is reported later.
            return

    def to_json(self) -> Json:
        return {
            "root": str(self.git.root),
            "inode": self.git.root.stat().st_ino,
            "entries": self.start.entries,
            "ignored": list(self.start.ignored),
            "blobs": self.blobs,
        }

    @classmethod
    def from_json(cls, document: Json, git: Git, exempt: Exempt) -> "Baseline":
        entries = {name: Stamp(*stamp) for name, stamp in document["entries"].items()}
        return cls(git, exempt, Scan(entries, set(document["ignored"])), document["blobs"])
