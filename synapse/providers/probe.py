"""One-off requests that test a provider or list its models. They are never retried."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.clock import Stopwatch
from synapse.core.errors import InvalidError, Unavailable
from synapse.core.messages import Json, ModelRequest, UserMessage
from synapse.core.text import first_few
from synapse.providers.endpoint import Endpoint
from synapse.providers.failures import ProviderFailure

_TIMEOUT_SECONDS = 30

_GREETING = ModelRequest("Be brief.", (), [UserMessage("Reply with OK.")])
_MIN_OUTPUT_TOKENS = 16
"""The lowest limit that the Responses protocol allows. Even a truncated reply passes the test."""


async def models(provider: Provider) -> list[str]:
    """Return the ids of the models that the provider serves."""
    async with _open_endpoint(provider, _TIMEOUT_SECONDS) as endpoint:
        return await endpoint.models()


async def with_default_model(provider: Provider) -> Provider:
    """Return `provider` with a model. If none was named, its server must have exactly one."""
    if provider.model:
        return provider
    served = await models(provider)
    if len(served) != 1:
        raise InvalidError(
            "config",
            f"Provider {provider.name!r} needs a model. It has: {first_few(served, 20) or 'none'}.",
            hint=f"Use -m or SYNAPSE_MODEL, or run: synapse provider set {provider.name} -m MODEL",
        )
    return replace(provider, model=served[0])


async def check_connection(provider: Provider, seconds: float = _TIMEOUT_SECONDS) -> Json:
    """Test a provider with a minimal request, and return a report. Raise if it fails."""
    provider = await with_default_model(provider)
    stopwatch = Stopwatch()
    overrides = {**provider.overrides, "max_output_tokens": _MIN_OUTPUT_TOKENS}
    async with _open_endpoint(replace(provider, overrides=overrides), seconds) as endpoint:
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
async def _open_endpoint(provider: Provider, seconds: float) -> AsyncIterator[Endpoint]:
    """Open an endpoint with a deadline, and convert its failures to `SynapseError`."""
    try:
        async with aclosing(Endpoint(provider, seconds)) as endpoint, asyncio.timeout(seconds):
            yield endpoint
    except ProviderFailure as failure:
        raise failure.to_error() from failure
    except TimeoutError:
        message = f"{provider.base_url} did not answer in {seconds:g} s."
        raise Unavailable(
            "connection", message, hint="Check the base URL and the network."
        ) from None
