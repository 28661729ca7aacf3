"""Questions about a provider, each asked once: does it work, and which models does it have."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.clock import Stopwatch
from synapse.core.errors import InvalidError, Unavailable
from synapse.core.messages import Json, Prompt, UserMessage
from synapse.core.text import some
from synapse.providers.endpoint import Endpoint
from synapse.providers.failures import Failure

SECONDS = 30

_GREETING = Prompt("Be brief.", (), [UserMessage("Reply with OK.")])
_FEWEST_TOKENS = 16
"""The least that the Responses protocol allows. A reply that is cut there is proof enough."""


async def models(provider: Provider) -> list[str]:
    async with _reaching(provider, SECONDS) as endpoint:
        return await endpoint.models()


async def with_model(provider: Provider) -> Provider:
    """`provider`, with the only model that its server has if none was named."""
    if provider.model:
        return provider
    served = await models(provider)
    if len(served) != 1:
        raise InvalidError(
            "config",
            f"Provider {provider.name!r} needs a model. It has: {some(served, 20) or 'none'}.",
            hint=f"Use -m or SYNAPSE_MODEL, or run: synapse provider set {provider.name} -m MODEL",
        )
    return replace(provider, model=served[0])


async def greet(provider: Provider, seconds: float = SECONDS) -> Json:
    provider, stopwatch = await with_model(provider), Stopwatch()
    brief = replace(provider, overrides={**provider.overrides, "max_output_tokens": _FEWEST_TOKENS})
    async with _reaching(brief, seconds) as endpoint:
        await endpoint.ask(_GREETING, lambda _: None)
    return {
        "ok": True,
        "provider": provider.name,
        "protocol": provider.protocol,
        "base_url": provider.base_url,
        "model": provider.model,
        "duration_ms": stopwatch.ms,
    }


@asynccontextmanager
async def _reaching(provider: Provider, seconds: float) -> AsyncIterator[Endpoint]:
    try:
        async with aclosing(Endpoint(provider, seconds)) as endpoint, asyncio.timeout(seconds):
            yield endpoint
    except Failure as failure:
        raise failure.final() from failure
    except TimeoutError:
        message = f"{provider.base_url} did not answer in {seconds:g} s."
        raise Unavailable(
            "connection", message, hint="Check the base URL and the network."
        ) from None
