"""Plugins' hooks."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from synapse.agent.rounds import RepairRounds
from synapse.core.messages import Json
from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext
from synapse.sandbox.shell import Shell

if TYPE_CHECKING:
    from synapse.plugins.hooks import Hooks


def tool_hooks(context: AgentContext) -> Capability:
    """Run the `before_tool` and `after_tool` hooks around each call."""
    if not context.config.extensions.has_hooks:
        return Capability()
    return Capability(guards=[_hooks(context)])


def finish_hooks(context: AgentContext) -> Capability:
    """Let the `finish` hooks reject the work."""
    if not context.config.extensions.has_hooks:
        return Capability()
    from synapse.plugins.hooks import FinishHooks

    rounds = RepairRounds(context.config.check_rounds)
    condition = FinishHooks(_hooks(context), partial(_describe_work, context), rounds)
    return Capability(finish_conditions={Stage.HOOKS: condition})


def _hooks(context: AgentContext) -> "Hooks":
    from synapse.plugins.hooks import Hooks

    return Hooks(
        plugins=context.config.extensions.plugins,
        policy=context.policy,
        shell=partial(_hook_shell, context),
        outputs=context.outputs,
        agent_fields={"agent": context.handle, "profile": context.profile.name},
        audit=context.audit,
        emit=context.emit,
    )


@asynccontextmanager
async def _hook_shell(context: AgentContext) -> AsyncIterator[Shell]:
    """Give a hook its shell. In `ask` it is new each time, as commands on the host change files."""
    run = context.run
    await run.snapshot.take()
    confinement = run.shells.backends.confinement
    if not (confinement and confinement.is_shared_with_host):
        yield context.shells.hooks
        return
    shell = Shell(context.shells.check_backend, run.outputs)
    try:
        yield shell
    finally:
        run.shells.report_refusals(await shell.close())


async def _describe_work(context: AgentContext) -> Json:
    run = context.run
    await run.shells.suspend()
    changed = await run.tracker.changed()
    changes = [
        {"path": os.path.relpath(path, run.tracker.root), "kind": changed[path]}
        for path in sorted(changed)
    ]
    return {"answer": context.conversation.answer, "changes": changes}
