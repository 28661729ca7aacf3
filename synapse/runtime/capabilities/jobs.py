"""Background commands and running sub-agents."""

from synapse.runtime.capability import Capability, PinnedSection, Stage
from synapse.runtime.context import AgentContext
from synapse.tools.job import ManageJob


def jobs(agent: AgentContext) -> Capability:
    """Let the model manage its jobs, send it their reports, and wait for its sub-agents."""
    tool = ManageJob(agent.jobs, agent.shells.commands)
    return Capability(
        tools=[tool],
        offered_with={tool.name: ("shell", "delegate")},
        inboxes=[agent.jobs.inbox],
        finish={Stage.JOBS: agent.jobs.wait_for_subagents},
        pinned={PinnedSection.JOBS: agent.jobs.pinned_text},
    )
