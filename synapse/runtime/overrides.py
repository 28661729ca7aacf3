"""What the giver of a task, who is not the one who started Synapse, may ask: less, never more."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from synapse.agent.tool import Arguments
from synapse.config.fields import Command, Seconds
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.policy.decisions import Effects
from synapse.runtime.config import lowest, resolve_config
from synapse.runtime.options import RunOptions
from synapse.verify.schema import Schema


class TaskOverrides(Arguments):
    checks: list[Command] = Field([], description="Commands that must pass afterwards.")
    agent: str | None = Field(None, description="The name of a profile.")
    read_only: bool = Field(False, description="Change nothing.")
    output_schema: Json | None = Field(None, description="A JSON Schema for the answer.")
    max_turns: Annotated[int, Field(ge=1)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    timeout: Seconds | None = Field(None, description="Seconds.")


def apply_overrides(env: ProcessEnv, options: RunOptions, asked: TaskOverrides) -> RunOptions:
    if asked.agent is not None and options.agent not in (None, asked.agent):
        raise InvalidError("denied", f"Synapse was started with the agent {options.agent!r}.")
    if asked.output_schema is not None:
        Schema(asked.output_schema)
        if options.output_schema is not None:
            raise InvalidError("denied", "Synapse was started with a schema of its own.")
    options = replace(options, agent=options.agent if asked.agent is None else asked.agent)
    config = resolve_config(env, options)
    policy = replace(config.policy(env), dry_run=config.dry_run)
    for check in asked.checks:
        # A check is a command. One that nobody would approve can only run in a private copy.
        verdict = policy.decide("shell", Effects(command=check)).verdict
        if verdict == "deny" or (verdict == "ask" and not config.dry_run):
            raise InvalidError(
                "denied", f"The check {check!r} is not a command that may be run here."
            )
    return replace(
        options,
        recorded_checks=asked.checks,
        no_writes=options.no_writes or asked.read_only,
        output_schema=options.output_schema if asked.output_schema is None else asked.output_schema,
        max_turns=lowest(config.limits.turns, asked.max_turns)
        if asked.max_turns
        else options.max_turns,
        max_tokens=lowest(config.limits.tokens, asked.max_tokens),
        max_cost=lowest(config.limits.cost, asked.max_cost),
        timeout=lowest(config.limits.seconds, asked.timeout),
    )
