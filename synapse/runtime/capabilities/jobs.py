"""Background commands and running sub-agents."""

from synapse.agent.unfinished_commands import UnfinishedCommands
from synapse.core.messages import Reply
from synapse.runtime.capability import Capability, PinnedSection, Stage
from synapse.runtime.context import AgentContext
from synapse.tools.job import ManageJob


def jobs(context: AgentContext) -> Capability:
    """Let the model manage its jobs, send it their reports, and hold its answer back for them."""
    shell = context.shells.commands
    tool = ManageJob(context.jobs, shell)
    unfinished_commands = UnfinishedCommands(
        context.jobs, shell.resume, lambda: context.last_turn_limit, context.warn
    )

    async def may_finish(reply: Reply) -> str | None:
        feedback = await context.jobs.wait_for_subagents(reply)
        if feedback or not context.run.models.is_live:  # A recording does its own waiting.
            return feedback
        return await unfinished_commands(reply)

    return Capability(
        tools=[tool],
        offered_with={tool.name: ("shell", "delegate")},
        inboxes=[context.jobs.inbox],
        finish_conditions={Stage.JOBS: may_finish},
        pinned={PinnedSection.JOBS: context.jobs.pinned_text},
    )
