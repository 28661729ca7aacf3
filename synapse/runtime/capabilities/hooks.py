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


def tool_hooks(agent: AgentContext) -> Capability:
    """Run the `before_tool` and `after_tool` hooks around each call."""
    if not agent.config.extensions.has_hooks:
        return Capability()
    return Capability(guards=[_hooks(agent)])


def finish_hooks(agent: AgentContext) -> Capability:
    """Let the `finish` hooks reject the work."""
    if not agent.config.extensions.has_hooks:
        return Capability()
    from synapse.plugins.hooks import FinishHooks

    rounds = RepairRounds(agent.config.check_rounds)
    condition = FinishHooks(_hooks(agent), partial(_describe_work, agent), rounds)
    return Capability(finish={Stage.HOOKS: condition})


def _hooks(agent: AgentContext) -> "Hooks":
    from synapse.plugins.hooks import Hooks

    return Hooks(
        plugins=agent.config.extensions.plugins,
        policy=agent.policy,
        shell=partial(_hook_shell, agent),
        outputs=agent.outputs,
        agent_fields={"agent": agent.handle, "profile": agent.profile.name},
        audit=agent.audit,
        emit=agent.emit,
    )


@asynccontextmanager
async def _hook_shell(agent: AgentContext) -> AsyncIterator[Shell]:
    """Give a hook its shell. In `ask` it is new each time, as commands on the host change files."""
    run = agent.run
    await run.snapshot.take()
    confinement = run.shells.backends.confinement
    if not (confinement and confinement.is_shared_with_host):
        yield agent.shells.hooks
        return
    shell = Shell(agent.shells.check_backend, run.outputs)
    try:
        yield shell
    finally:
        run.shells.report_refusals(await shell.close())


async def _describe_work(agent: AgentContext) -> Json:
    run = agent.run
    await run.shells.pause()
    changed = await run.tracker.changed()
    changes = [
        {"path": os.path.relpath(path, run.tracker.root), "kind": changed[path]}
        for path in sorted(changed)
    ]
    return {"answer": agent.conversation.answer, "changes": changes}
