"""Plugs tools, inboxes and finish conditions into the loop. A new feature is wired in here."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synapse.agent import loop
from synapse.agent.authority import Authority
from synapse.agent.compaction import Compactor
from synapse.agent.conversation import Conversation
from synapse.agent.limits import Budget, Repetition
from synapse.agent.loop import Agent, FinishCondition, Model
from synapse.agent.pipeline import Pipeline
from synapse.agent.tool import Tool
from synapse.core.errors import InvalidError
from synapse.core.events import Emit
from synapse.core.messages import Reply, UserMessage
from synapse.policy.network import Url, is_allowed
from synapse.runtime.options import RunOptions
from synapse.runtime.replay import Replay
from synapse.runtime.servers import can_call
from synapse.runtime.site import Site
from synapse.runtime.teaching import Teaching
from synapse.runtime.workshop import Workshop
from synapse.store.audit import AuditLog
from synapse.store.records import Prefix
from synapse.store.session import SessionLog
from synapse.tools.ask_user import AskUser
from synapse.tools.desk import Desk
from synapse.tools.git import RunGit
from synapse.tools.give_up import GiveUp
from synapse.tools.read import ReadFile
from synapse.tools.search import Glob, Grep
from synapse.tools.shell import RunCommand
from synapse.tools.todo import Todo
from synapse.tools.web import SEARCH_URL, WebFetch, WebSearch
from synapse.tools.write import EditFile, WriteFile
from synapse.verify.answer import WholeAnswer
from synapse.verify.changes import HasChanges
from synapse.verify.checks import Checks
from synapse.verify.schema import MatchesSchema, Schema

if TYPE_CHECKING:
    from synapse.mcp.tools import ServerTool


def assemble(
    *,
    model: Model,
    window: int,
    task: UserMessage,
    topic: str,
    budget: Budget,
    workshop: Workshop,
    foreign: "Sequence[ServerTool]",
    options: RunOptions,
    schema: Schema | None,
    authority: Authority,
    log: SessionLog,
    audit: AuditLog,
    emit: Emit,
) -> Agent:
    site, terms = workshop.site, workshop.site.terms
    todo, teaching = Todo(), Teaching(workshop, log.id, topic, window, emit)
    tools = toolbox(workshop, teaching)
    tools |= {todo.name: todo} if todo.name in options.tools else {}
    tools |= {AskUser.name: AskUser()} if options.pause else {}
    tools |= {tool.name: tool for tool in foreign}
    # A tool that is not offered is still known, so that a call to it is refused for its reason.
    can_work = _can_work(workshop, authority) | teaching.can_work
    can_work |= {tool.name: can_call(tool, site.policy, authority) for tool in foreign}
    offered = [name for name in tools if can_work.get(name, True) and not site.policy.forbids(name)]
    specs = [tools[name].spec() for name in offered]
    system = Path(loop.__file__).with_name("system.md").read_text("utf-8").strip()
    conversation = Conversation(Prefix(system, tuple(specs)), options.output_schema, log)
    todo.recall(log.past.standing(Reply))
    teaching.recall(conversation.prompt.messages)
    conditions: list[FinishCondition] = [WholeAnswer(), workshop.is_untouched]
    if isinstance(model, Replay):
        conditions.insert(0, model.goes_on)
    if options.require_changes:
        conditions.append(HasChanges(workshop.tracker, terms.check_rounds))
    if schema:
        conditions.append(MatchesSchema(schema, terms.check_rounds, lambda: conversation.answer))
    conditions.append(
        Checks(terms.checks, terms.check_rounds, terms.check_timeout, workshop, audit, emit)
    )
    keepsakes = [each.keepsake for each in (*teaching.inboxes, todo)]
    return Agent(
        Compactor(model, conversation, window, task, keepsakes, emit, log.past.notes()),
        conversation,
        inboxes=[
            *teaching.inboxes,
            workshop.take_news,
            Repetition(conversation.prompt.messages),
            budget,
        ],
        pipeline=Pipeline(tools, authority, audit, site.outputs, workshop, emit),
        conditions=conditions,
        emit=emit,
    )


def toolbox(workshop: Workshop, teaching: Teaching) -> dict[str, Tool[Any]]:
    site = workshop.site
    desk = Desk(site.host.cwd, site.policy, site.outputs.redact, site.copy)
    tools: list[Tool[Any]] = [
        RunCommand(workshop.shell),
        ReadFile(desk),
        WriteFile(desk),
        EditFile(desk),
        Glob(desk, site.gits),
        Grep(desk, site.gits),
        RunGit(desk, site.git, site.survey, workshop.tracker, site.host.env),
        WebFetch(site.gate, site.policy),
        WebSearch(site.gate, _search_url(site), site.host.variable("TAVILY_API_KEY")),
        *teaching.tools,
        GiveUp(),
    ]
    return {tool.name: tool for tool in tools}


def _can_work(workshop: Workshop, authority: Authority) -> dict[str, bool]:
    """No other is offered, since every schema is paid for on every request."""
    site = workshop.site
    hosts, search = site.terms.hosts, _search_url(site)
    has_key = bool(site.host.variable("TAVILY_API_KEY"))
    can_search = has_key and is_allowed(hosts, search.host, search.port)
    return {
        RunCommand.name: workshop.has_shell and authority.could_allow(RunCommand.name),
        WriteFile.name: not site.terms.read_only,
        EditFile.name: not site.terms.read_only,
        WebFetch.name: bool(hosts) and authority.could_allow(WebFetch.name),
        WebSearch.name: can_search and authority.could_allow(WebSearch.name),
    }


def _search_url(site: Site) -> Url:
    try:
        return Url.parse(site.host.variable("SYNAPSE_SEARCH_URL") or SEARCH_URL)
    except ValueError:
        raise InvalidError(
            "config", "$SYNAPSE_SEARCH_URL is not an http:// or https:// URL."
        ) from None
