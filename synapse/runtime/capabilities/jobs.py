"""Background commands and running sub-agents."""

from synapse.runtime.capability import Capability, PinnedSection, Stage
from synapse.runtime.context import AgentContext
from synapse.tools.job import ManageJob


def jobs(context: AgentContext) -> Capability:
    """Let the model manage its jobs, send it their reports, and wait for its sub-agents."""
    tool = ManageJob(context.jobs, context.shells.commands)
    return Capability(
        tools=[tool],
        offered_with={tool.name: ("shell", "delegate")},
        inboxes=[context.jobs.inbox],
        finish_conditions={Stage.JOBS: context.jobs.wait_for_subagents},
        pinned={PinnedSection.JOBS: context.jobs.pinned_text},
    )
