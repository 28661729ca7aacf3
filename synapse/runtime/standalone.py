"""`sandbox run`: one command under the rules and in the shell that the agent would have."""

from contextlib import AsyncExitStack
from dataclasses import replace

from synapse.agent.authority import FULL_ACCESS_WARNING
from synapse.config.choice import KEY_VARIABLE
from synapse.config.presets import all_presets
from synapse.config.process_env import ProcessEnv
from synapse.config.settings import Settings
from synapse.core.errors import Blocked, SynapseError, ToolError
from synapse.core.events import Emit, Warned
from synapse.core.messages import Json
from synapse.core.modes import Mode
from synapse.policy.decisions import Effects
from synapse.runtime.backends import choose_backends
from synapse.runtime.config import require_safe_workspace, resolve_config
from synapse.runtime.options import RunOptions
from synapse.runtime.shells import Shells
from synapse.runtime.workspace import open_workspace
from synapse.sandbox.shell import Sink
from synapse.session.log import new_session_id

_AS_IF_APPROVED = "This runs on the host with no sandbox, as an approved command does."


async def try_command(
    env: ProcessEnv, options: RunOptions, command: str, emit: Emit, echo: Sink | None
) -> Json:
    """It runs as in `auto` unless the options name a mode. Asking for it is approval enough."""
    config = replace(
        resolve_config(env, replace(options, mode=options.mode or Mode.AUTO)), checks=()
    )
    require_safe_workspace(env, config)
    keys = _keys(env, config.settings)
    name, redact = new_session_id(), env.redactor(keys.items())
    audit = env.audit_log(name, redact)
    async with AsyncExitStack() as stack:
        workspace = await open_workspace(
            env, config, env.run_folder(name), redact, audit.record, stack
        )
        decision = workspace.policy.decide("shell", Effects(command=command))
        is_denied = decision.verdict == "deny"
        verdict = "deny" if is_denied else "allow"
        audit.record("sandbox.run", sync=True, command=command, mode=config.mode, decision=verdict)
        if is_denied:
            raise Blocked("denied", f"The command was refused: {decision.reason}.")
        backends = await choose_backends(workspace, list(keys.values()), emit, stack)
        if backends.sandbox is None:
            is_asked = config.mode is Mode.ASK
            emit(Warned(_AS_IF_APPROVED if is_asked else FULL_ACCESS_WARNING))
        workshop = Shells(workspace, backends)
        await workshop.protection.begin()
        try:
            ran = await workshop.shell.run(command, options.timeout, echo)
        except ToolError:
            raise SynapseError("io", "The sandbox died.") from None
        finally:
            refusals = await workshop.shell.close()
        await workshop.protection.verify()
    return {
        "exit_code": ran.exit_code,
        "output": ran.output,
        "sandbox": backends.sandbox,
        "denials": [{"tool": "shell", "reason": reason} for reason in ran.refusals + refusals],
    }


def _keys(env: ProcessEnv, settings: Settings) -> dict[str, str]:
    """Those in the environment that any provider could be given."""
    presets = (name for preset in all_presets().values() for name in preset.key_variables)
    saved = filter(None, (provider.api_key_env for provider in settings.providers.values()))
    return {name: key for name in (KEY_VARIABLE, *presets, *saved) if (key := env.variable(name))}
