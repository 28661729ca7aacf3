"""Plugs tools, inboxes and finish conditions into the loop. A new feature is wired in here."""

from pathlib import Path
from typing import Any

from synapse.agent import loop
from synapse.agent.authority import Authority
from synapse.agent.conversation import Conversation
from synapse.agent.limits import TurnLimit
from synapse.agent.loop import Agent, Model
from synapse.agent.pipeline import Pipeline
from synapse.agent.tool import Tool
from synapse.core.events import Emit
from synapse.memory.instructions import Instructions
from synapse.runtime.options import RunOptions
from synapse.runtime.site import Site
from synapse.sandbox.shell import Backend, Shell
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
from synapse.workspace.changes import ChangeTracker


def assemble(
    *,
    model: Model,
    site: Site,
    options: RunOptions,
    schema: Schema | None,
    authority: Authority,
    shell: Shell,
    check_backend: Backend,
    tracker: ChangeTracker,
    session: SessionLog,
    audit: AuditLog,
    emit: Emit,
) -> Agent:
    tools = _tools(site, shell)
    # A tool that is not offered is still known, so that a call to it is refused for its reason.
    withheld = set() if authority.can_run_commands else {RunCommand.name}
    withheld |= {WriteFile.name, EditFile.name} if options.read_only else set()
    specs = [tool.spec() for name, tool in tools.items() if name not in withheld]
    system = Path(loop.__file__).with_name("system.md").read_text("utf-8").strip()
    conversation = Conversation(system, specs, options.output_schema, session, site.outputs.redact)
    checks = Checks(
        options.checks,
        options.check_rounds,
        options.check_timeout,
        lambda: Shell(check_backend, site.outputs),
        tracker.begin,
        audit,
        emit,
    )
    matches = schema and MatchesSchema(schema, options.check_rounds, lambda: conversation.answer)
    return Agent(
        model,
        conversation,
        inboxes=[
            Instructions(site.boundary, site.host.cwd, emit),
            TurnLimit(conversation, options.max_turns),
        ],
        pipeline=Pipeline(tools, authority, audit, site.outputs, tracker.begin, emit),
        conditions=[WholeAnswer(), *([matches] if matches else []), checks],
        emit=emit,
    )


def _tools(site: Site, shell: Shell) -> dict[str, Tool[Any]]:
    desk = Desk(site.host.cwd, site.boundary, site.outputs.redact)
    tools: list[Tool[Any]] = [
        RunCommand(shell),
        ReadFile(desk),
        WriteFile(desk),
        EditFile(desk),
        Glob(desk, site.git),
        Grep(desk, site.git),
        GiveUp(),
    ]
    return {tool.name: tool for tool in tools}
