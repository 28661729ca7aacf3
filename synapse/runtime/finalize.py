"""What becomes of a run's changes: they are listed and kept, made a patch, or rolled back."""

import os
from pathlib import Path

from synapse.checkpoints import history
from synapse.checkpoints.changes import changes_of
from synapse.checkpoints.patch import patch_of
from synapse.checkpoints.restore import carry_out, move_back, obstacles, reversed_edits
from synapse.core.errors import SynapseError
from synapse.core.events import Warned
from synapse.core.text import some
from synapse.runtime.result import ResultBuilder
from synapse.runtime.shells import Shells
from synapse.session.sessions import Session
from synapse.store.checkpoint_store import Edits, compose
from synapse.workspace.scan import IGNORE_FILE


class Aftermath:
    def __init__(self, workshop: Shells, session: Session, ledger: ResultBuilder) -> None:
        self.edits: Edits | None = None
        """For the prompt as a whole, once they are safely kept."""
        self._workspace = workshop.workspace
        self._tracker = workshop.tracker
        self._session = session
        self._ledger = ledger

    async def keep(self) -> None:
        tracker = self._tracker
        try:
            own = await tracker.edits(keep=True)
        finally:
            tracker.stop()
        edits, _ = compose([tracker.earlier, own])
        self._ledger.update(
            changes=changes_of(edits, self._workspace.original_workspace.config.root)
        )
        history.add(self._session, tracker.name, own)
        self.edits = edits
        if moved := [
            f"{self._name(old)} to {self._name(new)}" for old, new in tracker.moves.items()
        ]:
            self._warn(f"The run moved ignored files, which count as no change: {some(moved)}.")

    async def patch(self, start: int) -> bytes:
        """For the prompt at that position."""
        if not history.steps(self._session, start)[1]:
            raise SynapseError(
                "patch_incomplete",
                "No patch was written: the checkpoints of this prompt's earlier runs are gone.",
                hint="The files hold the work: use git diff.",
            )
        edits = self.edits or {}
        outside = [name for name, edit in edits.items() if edit.kind and name.startswith("../")]
        if outside:
            self._warn(f"The patch leaves out what lies in added directories: {some(outside)}.")
        patch = await patch_of(
            history.without(edits, outside), self._workspace.git, self._session.checkpoints
        )
        if self._ledger.redact.in_bytes(patch) != patch:
            self._warn("The patch holds the value of a secret. Check it before you share it.")
        return patch

    async def roll_back(self, to: int) -> None:
        """To before the prompt at that position. It is logged as a rewind, so it can be undone."""
        away = move_back(self._tracker.moves)
        done, left = self._undo(self.edits or {})
        left |= {self._name(old): f"now at {self._name(new)}" for old, new in away.items()}
        if any(Path(name).name == IGNORE_FILE for name in done):
            # What the run made behind its own ignore rules has only now come into view.
            found = await self._tracker.edits(keep=True)
            restored = [name for name, edit in done.items() if edit.after]
            added = {name: edit for name, edit in found.items() if not edit.before}
            hidden = history.without(added, [*left, *restored])
            history.add(
                self._session, f"{self._tracker.name}-hidden", history.without(hidden, done)
            )
            more, stuck = self._undo(hidden)
            done, left = {**done, **more}, left | stuck
        if done:
            history.log_rewind(self._session, to, done, conversation=False)
        self._ledger.update(rolled_back=not left)
        if left:
            self._warn(f"These could not be rolled back: {history.describe(left)}.")
        if await self._workspace.git.has_moved():
            self._warn("The run's commits stay: a rollback changes files, and never git's refs.")

    def _undo(self, edits: Edits) -> tuple[Edits, dict[str, str]]:
        root, checkpoints, wanted = (
            self._tracker.root,
            self._session.checkpoints,
            reversed_edits(edits),
        )
        left = obstacles(root, wanted, checkpoints)
        left |= carry_out(root, history.without(wanted, left), checkpoints)
        return history.without(wanted, left), left

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._tracker.root)

    def _warn(self, message: str) -> None:
        self._ledger.emit(Warned(message))
