"""Questions about what a run would do, answered by the code that a run uses."""

import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, replace

from synapse.agent.jobs import Jobs
from synapse.agent.schema_tool import RawArguments, SchemaTool
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError, ToolError
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.policy.decisions import Effects
from synapse.policy.rules import Rule
from synapse.runtime.backends import Backends
from synapse.runtime.bench import Bench
from synapse.runtime.config import resolve_run_config
from synapse.runtime.options import RunOptions
from synapse.runtime.shells import Shells
from synapse.runtime.teaching import Teaching
from synapse.runtime.toolbox import toolbox
from synapse.runtime.workspace import Workspace, open_workspace
from synapse.session.log import SessionLog
from synapse.workspace.files import real


@asynccontextmanager
async def visiting(env: ProcessEnv, options: RunOptions) -> AsyncIterator[Workspace]:
    """The site that a run with these options would have. Nothing is left in the data directory."""
    config = resolve_run_config(env, options)
    async with AsyncExitStack() as stack:
        folder = real(stack.enter_context(tempfile.TemporaryDirectory(prefix="synapse-"))) / "run"
        yield await open_workspace(env, config, folder, Redactor(), _skip, stack)


async def explain(env: ProcessEnv, options: RunOptions, name: str, argument: str | None) -> Json:
    """The decision on a call of the tool `name`. Nothing is run."""
    Rule.parse(name)
    async with visiting(env, options) as workspace:
        bench = Bench(Shells(workspace, Backends()))
        jobs = Jobs(SessionLog("", None), None, _skip, _skip)
        await bench.before_call()
        effects = Effects(subject=argument, server_tool=name if name[:5] == "mcp__" else None)
        tool = toolbox(bench, Teaching(bench, "", "", 0, _skip), jobs).get(name)
        if isinstance(tool, SchemaTool):
            effects = replace(tool.plan(RawArguments(values={})).effects, subject=argument)
        elif tool:
            try:
                effects = tool.plan(tool.parse(json.dumps(tool.example(argument)))).effects
            except ToolError as error:
                raise InvalidError("usage", str(error)) from None
        decision = asdict(workspace.policy.decide(name, effects))
    verdict = decision.pop("verdict")
    return {
        "tool": name,
        "argument": argument,
        "mode": workspace.config.mode,
        "decision": verdict,
        **decision,
    }


def _skip(*_: object, **__: object) -> None:
    """Nothing is run here, so there is nothing to record or to show."""
