"""Plugs tools, inboxes and finish conditions into the loop. A new feature is wired in here."""

from pathlib import Path
from typing import Any

from synapse.agent import loop
from synapse.agent.authority import Authority
from synapse.agent.conversation import Conversation
from synapse.agent.limits import TurnLimit
from synapse.agent.loop import Agent, FinishCondition, Model
from synapse.agent.pipeline import Pipeline
from synapse.agent.tool import Tool
from synapse.core.events import Emit
from synapse.memory.instructions import Instructions
from synapse.runtime.options import RunOptions
from synapse.runtime.site import Site
from synapse.runtime.workshop import Workshop
from synapse.store.audit import AuditLog
from synapse.store.session import SessionLog
from synapse.tools.desk import Desk
from synapse.tools.give_up import GiveUp
from synapse.tools.read import ReadFile
from synapse.tools.search import Glob, Grep
from synapse.tools.shell import RunCommand
from synapse.tools.write import EditFile, WriteFile
from synapse.verify.answer import WholeAnswer
from synapse.verify.checks import Checks
from synapse.verify.schema import MatchesSchema, Schema


def assemble(
    *,
    model: Model,
    workshop: Workshop,
    options: RunOptions,
    schema: Schema | None,
    authority: Authority,
    session: SessionLog,
    audit: AuditLog,
    emit: Emit,
) -> Agent:
    site, terms = workshop.site, workshop.site.terms
    tools = toolbox(workshop)
    # A tool that is not offered is still known, so that a call to it is refused for its reason.
    specs = [tool.spec() for name, tool in tools.items() if _is_offered(name, site, authority)]
    system = Path(loop.__file__).with_name("system.md").read_text("utf-8").strip()
    conversation = Conversation(system, specs, options.output_schema, session, site.outputs.redact)
    conditions: list[FinishCondition] = [WholeAnswer()]
    if schema:
        conditions.append(MatchesSchema(schema, options.check_rounds, lambda: conversation.answer))
    conditions.append(
        Checks(terms.checks, options.check_rounds, options.check_timeout, workshop, audit, emit)
    )
    return Agent(
        model,
        conversation,
        inboxes=[
            Instructions(site.policy, site.host.cwd, emit),
            TurnLimit(conversation, terms.max_turns),
        ],
        pipeline=Pipeline(tools, authority, audit, site.outputs, workshop, emit),
        conditions=conditions,
        emit=emit,
    )


def toolbox(workshop: Workshop) -> dict[str, Tool[Any]]:
    site = workshop.site
    desk = Desk(site.host.cwd, site.policy, site.outputs.redact)
    tools: list[Tool[Any]] = [
        RunCommand(workshop.shell),
        ReadFile(desk),
        WriteFile(desk),
        EditFile(desk),
        Glob(desk, site.git),
        Grep(desk, site.git),
        GiveUp(),
    ]
    return {tool.name: tool for tool in tools}


def _is_offered(tool: str, site: Site, authority: Authority) -> bool:
    if tool == RunCommand.name and not authority.can_run_commands:
        return False
    if tool in (WriteFile.name, EditFile.name) and site.terms.read_only:
        return False
    return not site.policy.forbids(tool)
