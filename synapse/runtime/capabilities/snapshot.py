"""Looks at the workspace just before an agent first needs it."""

from synapse.agent.pipeline import CallObserver
from synapse.core.frozen import Frozen
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def snapshot(agent: AgentContext) -> Capability:
    """Find the secret files before the first call, and take a snapshot before the first change."""
    return Capability(observers=[_SnapshotObserver(agent)])


class _SnapshotObserver(Frozen, CallObserver):
    agent: AgentContext

    async def before_calls(self) -> None:
        workspace = self.agent.workspace
        await workspace.path_scan.initial()

    async def before_change(self) -> None:
        if self.agent.is_restricted:
            return  # Its commands run in a read-only sandbox.
        run = self.agent.run
        run.shells.allow_writes()
        await run.snapshot.take()
