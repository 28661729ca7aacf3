"""What the caller asks of the result: `--protect`, `--require-changes` and `--output-schema`."""

from functools import partial

from synapse.agent.loop import FinishCondition
from synapse.agent.rounds import RepairRounds
from synapse.core.messages import Reply
from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext, RunContext
from synapse.verify.changes import HasChanges
from synapse.verify.schema import MatchesSchema


def acceptance(agent: AgentContext) -> Capability:
    """Add a finish condition for each of those flags that was given."""
    run = agent.run
    config = run.config
    finish: dict[Stage, FinishCondition] = {}
    if config.protect:
        finish[Stage.PROTECTED_PATHS] = partial(_require_protected_unchanged, run)
    if config.options.require_changes:
        one_reminder = RepairRounds(min(1, config.check_rounds))
        finish[Stage.CHANGES] = HasChanges(run.tracker, one_reminder)
    if run.schema:
        rounds = RepairRounds(config.check_rounds)
        finish[Stage.SCHEMA] = MatchesSchema(run.schema, agent.conversation, rounds)
    return Capability(finish=finish, answer_schema=config.options.output_schema)


async def _require_protected_unchanged(run: RunContext, reply: Reply) -> None:
    await run.shells.pause()
    await run.snapshot.protection.verify()
