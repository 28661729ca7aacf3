"""What the caller asks of the result: `--protect`, `--require-changes` and `--output-schema`."""

from functools import partial

from synapse.agent.loop import FinishCondition
from synapse.agent.rounds import RepairRounds
from synapse.core.messages import Reply
from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext, RunContext
from synapse.verify.changes import HasChanges
from synapse.verify.schema import MatchesSchema


def acceptance(context: AgentContext) -> Capability:
    """Add a finish condition for each of those flags that was given."""
    run = context.run
    config = run.config
    finish_conditions: dict[Stage, FinishCondition] = {}
    if config.protect:
        finish_conditions[Stage.PROTECTED_PATHS] = partial(_require_protected_unchanged, run)
    if config.options.require_changes:
        one_reminder = RepairRounds(min(1, config.check_rounds))
        finish_conditions[Stage.CHANGES] = HasChanges(run.tracker, one_reminder)
    if run.schema:
        rounds = RepairRounds(config.check_rounds)
        finish_conditions[Stage.SCHEMA] = MatchesSchema(run.schema, context.conversation, rounds)
    return Capability(
        finish_conditions=finish_conditions, answer_schema=config.options.output_schema
    )


async def _require_protected_unchanged(run: RunContext, reply: Reply) -> None:
    await run.shells.suspend()
    await run.snapshot.protection.verify()
