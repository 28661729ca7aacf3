"""Options that come with one task of a batch or a server. They can restrict a run, never grant."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from synapse.agent.tool import Arguments
from synapse.config.fields import Command, Seconds
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.policy.decisions import Effects
from synapse.runtime.config import RunConfig, lowest, resolve_config
from synapse.runtime.options import RunOptions
from synapse.verify.schema import Schema


class TaskOverrides(Arguments):
    """The options that one task may set."""

    checks: list[Command] = Field([], description="Commands that must pass afterwards.")
    agent: str | None = Field(None, description="The name of a profile.")
    read_only: bool = Field(False, description="Change nothing.")
    output_schema: Json | None = Field(None, description="A JSON Schema for the answer.")
    max_turns: Annotated[int, Field(ge=1)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    timeout: Seconds | None = Field(None, description="Seconds.")


def apply_overrides(env: ProcessEnv, options: RunOptions, overrides: TaskOverrides) -> RunOptions:
    """Return one task's options. Raise `InvalidError` if it asks for more than `options` allow."""
    if overrides.agent is not None:
        if options.agent not in (None, overrides.agent):
            raise InvalidError("denied", f"Synapse was started with the agent {options.agent!r}.")
        options = replace(options, agent=overrides.agent)
    if overrides.output_schema is not None:
        schema = Schema(overrides.output_schema)
        if options.output_schema is not None:
            raise InvalidError("denied", "Synapse was started with a schema of its own.")
        options = replace(options, output_schema=schema.document)
    config = resolve_config(env, options)
    _require_allowed(env, config, overrides.checks)
    limits = config.limits
    if overrides.max_turns:
        options = replace(options, max_turns=min(limits.turns, overrides.max_turns))
    return replace(
        options,
        recorded_checks=overrides.checks,
        no_writes=options.no_writes or overrides.read_only,
        max_tokens=lowest(limits.tokens, overrides.max_tokens),
        max_cost=lowest(limits.cost, overrides.max_cost),
        timeout=lowest(limits.seconds, overrides.timeout),
    )


def _require_allowed(env: ProcessEnv, config: RunConfig, checks: list[str]) -> None:
    """Decide on each check as on a command. One that needs approval can run only in a copy."""
    policy = replace(config.policy(env), dry_run=config.dry_run)
    for check in checks:
        verdict = policy.decide("shell", Effects(command=check)).verdict
        if verdict == "deny" or (verdict == "ask" and not config.dry_run):
            message = f"The check {check!r} is not a command that may be run here."
            raise InvalidError("denied", message)
