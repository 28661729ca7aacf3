"""`doctor`: tries what a run needs, with the code that a run uses, so that the two agree."""

import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Literal

from synapse.config import legacy_home, providers
from synapse.config.choice import choose
from synapse.config.keys import Keys
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError, SynapseError, explain
from synapse.core.events import Emit
from synapse.core.frozen import Frozen
from synapse.core.modes import Mode
from synapse.mcp import pins, secrets
from synapse.providers import probe
from synapse.providers.endpoint import Endpoint
from synapse.providers.retry import RetryPolicy
from synapse.runtime.backends import choose_backends
from synapse.runtime.config import resolve_config, resolve_run_config
from synapse.runtime.inspection import inspect_run
from synapse.runtime.options import RunOptions


class DoctorCheck(Frozen):
    """`fail` means that `exec` would not get to work; `warn`, that it would."""

    name: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    hint: str | None = None


class _DoctorWarning(SynapseError):
    def __init__(self, message: str, hint: str | None) -> None:
        super().__init__("caution", message, hint=hint)


async def examine(
    env: ProcessEnv, options: RunOptions, emit: Emit, *, live: bool
) -> list[DoctorCheck]:
    doctor = _Doctor(env, options, emit)
    # Each check, and the one that must not have failed for it to mean anything.
    plan: list[tuple[str, Callable[[], Awaitable[str]], str | None]] = [
        ("config", doctor.config, None),
        ("data", doctor.data, None),
        ("provider", doctor.provider, "config"),
        ("keyring", doctor.keyring, None),
        ("workspace", doctor.workspace, "config"),
        ("git", doctor.git, "workspace"),
        ("sandbox", doctor.sandbox, "git"),
        ("mcp", doctor.mcp, "config"),
    ]
    plan += [("live", doctor.live, "provider")] if live else []
    found: dict[str, DoctorCheck] = {}
    for name, check, needs in plan:
        if needs and found[needs].status in ("fail", "skip"):
            found[name] = DoctorCheck(name, "skip", f"Not tried without {needs}.")
            continue
        try:
            found[name] = DoctorCheck(name, "ok", await check())
        except (SynapseError, OSError) as raised:
            error = explain(raised)
            is_caution = isinstance(error, _DoctorWarning)
            found[name] = DoctorCheck(
                name, "warn" if is_caution else "fail", error.message, error.hint
            )
    return list(found.values())


class _Doctor:
    """Each check returns what it found, or raises what a run would."""

    def __init__(self, env: ProcessEnv, options: RunOptions, emit: Emit) -> None:
        self._emit = emit
        self._env = env
        self._options = options
        self._chain: list[providers.Provider] = []

    async def config(self) -> str:
        env = self._env
        config = resolve_config(env, self._options)
        if advice := legacy_home.advice(env, config.settings):
            raise _DoctorWarning(advice, None)
        return f"Mode {config.mode}; {env.config_file if env.config_file.exists() else 'no file'}."

    async def data(self) -> str:
        env = self._env
        for path in (env.audit_file, env.session_file("new")):
            nearest = next(part for part in (path, *path.parents) if os.path.exists(part))
            if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
                hint = "Mend that path, or set SYNAPSE_DATA_DIR to another."
                raise SynapseError("io", f"Logs cannot be written at {nearest}.", hint=hint)
        if env.keys_file.exists() and env.keys_file.stat().st_mode & 0o077:
            raise _DoctorWarning(
                f"Others may read {env.keys_file}.", f"Run: chmod 600 {env.keys_file}"
            )
        return f"{env.data_dir} can be written."

    async def provider(self) -> str:
        env, options = self._env, self._options
        settings, keys = resolve_config(env, options).settings, Keys(env)
        policy = RetryPolicy.from_environment(env)
        self._chain, warnings = providers.resolve(env, settings, options.provider, options.model)
        first = self._chain[0]
        await Endpoint(first, policy.idle_timeout).aclose()  # It reads the proxy and CA settings.
        source = providers.find_key(choose(env, settings, keys, options.provider), keys)[1]
        found = (
            f"{first.name}: {first.model or 'its one model'} at {first.base_url}; key: {source}."
        )
        if warnings:
            raise _DoctorWarning(found, " ".join(warnings))
        return found

    async def keyring(self) -> str:
        keys = Keys(self._env)
        if name := keys.probe_keyring():
            return f"{name} answers."
        if keys.keyring_fault == "is missing":
            return f"There is none, so a stored key goes to {self._env.keys_file}."
        hint = "Unlock it, or keep keys in environment variables."
        raise _DoctorWarning(f"The keyring {keys.keyring_fault}.", hint)

    async def workspace(self) -> str:
        config = resolve_run_config(self._env, self._options)
        return str(config.root)

    async def git(self) -> str:
        async with inspect_run(self._env, self._options) as run:
            [version] = await run.workspace.git.records("version")
            return (
                f"{version.strip()}; {'a' if run.workspace.git.repository else 'not a'} repository."
            )

    async def sandbox(self) -> str:
        if name := await self._sandbox_for(self._options):
            return f"{name} works."
        try:
            name = await self._sandbox_for(replace(self._options, mode=Mode.AUTO, checks=["true"]))
        except SynapseError as error:
            raise _DoctorWarning(
                f"auto mode and --check would not work: {error.message}", error.hint
            ) from None
        return f"{name} works; these settings do not use it."

    async def _sandbox_for(self, options: RunOptions) -> str | None:
        async with inspect_run(self._env, options) as run, AsyncExitStack() as stack:
            return (await choose_backends(run.workspace, [], self._emit, stack)).sandbox

    async def mcp(self) -> str:
        servers = resolve_config(self._env, self._options).settings.mcp
        for name, server in servers.items():
            try:
                if server.command and pins.load(self._env, name) is None:
                    pins.program_of(self._env, name, server)
                pins.trusted(self._env, name, server, thorough=True)
                secrets.filled(self._env, name, server)
            except InvalidError as error:
                raise (
                    error if server.required else _DoctorWarning(error.message, error.hint or "")
                ) from None
        return f"Trusted, and not started here: {', '.join(servers)}." if servers else "No servers."

    async def live(self) -> str:
        failures: list[SynapseError] = []
        for provider in self._chain:
            try:
                answer = await probe.greet(provider)
            except SynapseError as failure:
                failures.append(failure)
                continue
            found = f"{answer['model']} answered in {answer['duration_ms']:,} ms."
            if failures:
                raise _DoctorWarning(
                    f"{failures[0].message} The fallback {found}", failures[0].hint
                )
            return found
        raise failures[0]
