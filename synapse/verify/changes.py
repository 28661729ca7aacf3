"""`--require-changes`: an answer alone is not the work that was asked for."""

from synapse.checkpoints.changes import ChangeTracker
from synapse.core.errors import Unverified
from synapse.core.messages import Reply


class HasChanges:
    def __init__(self, tracker: ChangeTracker, rounds: int) -> None:
        self._tracker = tracker
        self._may_remind = rounds > 0

    async def __call__(self, reply: Reply) -> str | None:
        # A note about the work is not the work.
        if (await self._tracker.changed()).keys() - {self._tracker.root / ".synapse" / "MEMORY.md"}:
            return None
        if not self._may_remind:
            raise Unverified(
                "no_changes", "The run changed no file, and --require-changes was given."
            )
        self._may_remind = False
        return "No file has changed, and this task requires a change. Make it, or call give_up."
