"""Plugs tools, inboxes, guards and finish conditions into the loop, for main and sub-agents alike.

A new feature is wired in here.
"""

from pathlib import Path

from synapse.agent import loop
from synapse.agent.compaction import Compactor
from synapse.agent.conversation import ROLE_HEADING, Conversation
from synapse.agent.limits import Repetition
from synapse.agent.loop import Agent, FinishCondition
from synapse.agent.pipeline import Pipeline
from synapse.agent.steering import Steering
from synapse.core.messages import Reply
from synapse.delegation import profile
from synapse.runtime.context import AgentContext
from synapse.runtime.replay import ReplayModels
from synapse.runtime.teaching import Teaching
from synapse.runtime.teamwork import Teamwork
from synapse.runtime.toolbox import Tools, offered, on_request, toolbox
from synapse.session.records import Prefix
from synapse.tools.ask_user import AskUser
from synapse.tools.todo import Todo
from synapse.verify.answer import WholeAnswer
from synapse.verify.changes import HasChanges
from synapse.verify.checks import Checks
from synapse.verify.schema import MatchesSchema


def assemble(seat: AgentContext) -> Agent:
    commons, bench, log, emit = seat.commons, seat.bench, seat.log, seat.ledger.emit
    todo, teaching = Todo(), Teaching(bench, log.id, seat.topic, seat.window, emit)
    teamwork = Teamwork(seat, assemble)
    tools = _tools(seat, teaching, todo) | teamwork.tools
    prefix = Prefix(_system(seat), offered(tools, seat, teaching))
    conversation = Conversation(prefix, None if seat.handle else commons.options.output_schema, log)
    todo.restore(log.state.active(Reply))
    teaching.recall(conversation.prompt.messages)
    steering = Steering() if seat.handle else commons.steering
    taught = () if seat.browser else (*teaching.inboxes, teamwork.reminder)
    kept = (*taught, todo, seat.jobs, steering)
    keepsakes = [each.pinned_text for each in kept]
    return Agent(
        Compactor(
            seat.model,
            conversation,
            seat.window,
            seat.task,
            keepsakes,
            emit,
            log.state.compaction_notes(),
        ),
        conversation,
        inboxes=[
            seat.jobs.inbox,
            *taught,
            *([] if seat.handle else [commons.workshop.take_news]),
            steering,
            Repetition(conversation.prompt.messages),
            *seat.budgets,
        ],
        pipeline=Pipeline(
            tools, seat.authority, teamwork.guards, seat.audit, bench.workspace.outputs, bench, emit
        ),
        conditions=[*_conditions(seat, conversation, teamwork), steering.is_heard],
        emit=emit,
    )


def _tools(seat: AgentContext, teaching: Teaching, todo: Todo) -> Tools:
    commons = seat.commons
    tools = toolbox(seat.bench, teaching, seat.jobs) | {todo.name: todo}
    # What a server does cannot be made read-only for one agent alone.
    tools |= {} if seat.bench.is_narrowed else {tool.name: tool for tool in commons.foreign}
    asking: Tools = {AskUser.name: AskUser()} if commons.options.pause and not seat.handle else {}
    tools |= on_request(seat)
    own = {seat.browser.name: seat.browser} if seat.browser else asking
    return {name: tool for name, tool in tools.items() if seat.has_tool(name)} | own


def _system(seat: AgentContext) -> str:
    def text(module: str | None, name: str) -> str:
        return Path(module or "").with_name(name).read_text("utf-8").strip()

    parts = [
        text(profile.__file__, "child.md") if seat.handle and not seat.browser else "",
        seat.profile.prompt,
    ]
    role = "\n\n".join(filter(None, parts))
    return text(loop.__file__, "system.md") + (role and ROLE_HEADING + role)


def _conditions(
    seat: AgentContext, conversation: Conversation, teamwork: Teamwork
) -> list[FinishCondition]:
    """In order, the cheap first. Nothing that can change a file comes after the checks."""
    commons, config = seat.commons, seat.bench.workspace.config
    conditions: list[FinishCondition] = [seat.jobs.wait_for_subagents, WholeAnswer()]
    if isinstance(seat.model, ReplayModels):
        conditions.insert(0, seat.model.goes_on)
    if seat.handle is None:
        conditions += [*teamwork.before_checks(conversation), commons.workshop.is_untouched]
        if commons.options.require_changes:
            conditions.append(HasChanges(commons.workshop.tracker, config.check_rounds))
        if schema := commons.schema:
            conditions.append(
                MatchesSchema(schema, config.check_rounds, lambda: conversation.answer)
            )
    checks = Checks(
        config.checks,
        [check for check in seat.profile.advisory_checks if check not in config.checks],
        teamwork.prelude,
        config.check_rounds,
        config.check_timeout,
        seat.bench,
        seat.audit,
        seat.ledger.emit,
    )
    return [*conditions, checks, *teamwork.after_checks(conversation)]
