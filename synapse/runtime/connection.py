"""From the user's settings to a model that the loop can ask."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from synapse.agent.loop import Model
from synapse.config import providers
from synapse.config.choice import ENV_PROVIDER
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import Provider
from synapse.config.settings import Settings
from synapse.core.errors import InvalidError, SynapseError
from synapse.core.events import Emit, Warned
from synapse.providers import probe
from synapse.providers.client import Client
from synapse.providers.failures import Failure
from synapse.providers.prices import Prices
from synapse.providers.retry import RetryPolicy
from synapse.runtime.options import RunOptions


async def connect(
    env: ProcessEnv, settings: Settings, options: RunOptions, emit: Emit, cleanup: AsyncExitStack
) -> tuple[Sequence[Provider], Model]:
    """The provider and its fallbacks, and a client for them."""
    policy = RetryPolicy.from_environment(env)
    # In a thread, so that a signal need not wait for a keyring.
    [first, *others], warnings = await asyncio.to_thread(
        providers.resolve, env, settings, options.provider, options.model
    )
    for warning in warnings:
        emit(Warned(warning))
    try:
        first = await _with_model(first, policy)
    except SynapseError as error:
        if isinstance(error, InvalidError) or not others:
            raise
        emit(Warned(f"{others[0].origin} takes over from {first.name}. {error.message}"))
        first = others.pop(0)
    chain = [replace(provider, effort=options.effort) for provider in (first, *others)]
    client = Client(chain, policy, options.shared_limits, emit)
    cleanup.push_async_callback(client.aclose)
    return chain, client


async def _with_model(provider: Provider, policy: RetryPolicy) -> Provider:
    """A local server that is still loading its model is asked again, as for any request."""
    failures: list[Failure] = []
    while True:
        try:
            return await probe.with_model(provider)
        except SynapseError as error:
            if not isinstance(error.__cause__, Failure):
                raise
            failures.append(error.__cause__)
            if (delay := policy.delay(failures)) is None:
                raise
        await asyncio.sleep(delay)


async def refuse_unpriced(chain: Sequence[Provider]) -> None:
    """A cap on cost that could not be measured would be no cap."""
    for provider in chain:
        if not await Prices(provider).are_known():
            name = "NAME --base-url URL" if provider.name == ENV_PROVIDER else provider.name
            raise InvalidError(
                "no_price",
                f"A cost limit needs the price of {provider.origin}, which is not known.",
                hint=f"Use --max-tokens, or save it: synapse provider set {name} "
                f"-m {provider.model} --input-price USD --output-price USD",
            )
