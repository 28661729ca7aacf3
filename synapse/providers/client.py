"""Gets a whole reply: retries, does without what a provider refuses, then tries the next model."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.events import Emit, FellBack, Retrying, TextStreamed, Warned
from synapse.core.messages import Prompt, Reply
from synapse.providers import wire
from synapse.providers.downgrades import RequestDowngrades
from synapse.providers.endpoint import Endpoint
from synapse.providers.failures import Failure
from synapse.providers.prices import Prices
from synapse.providers.retry import RetryPolicy
from synapse.providers.shared_limits import SharedLimits

# Text takes about four characters a token. Twice that is no tokenizer's doing.
_MOST_CHARACTERS_A_TOKEN = 8
_SMALLEST_TRUNCATED = 16_000


class Client:
    def __init__(
        self,
        providers: Sequence[Provider],
        policy: RetryPolicy,
        shared_limits: SharedLimits,
        emit: Emit,
    ) -> None:
        """The providers after the first are fallbacks. One that takes over stays for the run."""
        self._waiting = list(providers)
        self._policy = policy
        self._shared_limits = shared_limits
        self._emit = emit
        self._take_next()

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def reply(self, prompt: Prompt) -> Reply:
        while True:
            try:
                return await self._persist(prompt)
            except Failure as failure:
                if not self._waiting:
                    raise failure.final() from failure
                old, new = self._endpoint.provider, self._waiting[0]
                self._emit(Warned(f"{new.origin} takes over from {old.origin}. {failure.message}"))
                self._emit(FellBack(new.name, new.model, failure.message))
            await self.aclose()
            self._take_next()

    def _take_next(self) -> None:
        provider = self._waiting.pop(0)
        self._endpoint = Endpoint(provider, self._policy.idle_timeout)
        self._downgrades = RequestDowngrades(provider)
        self._prices = Prices(provider)
        if provider.effort and not wire.effort_fields(provider):
            self._emit(Warned(f"{provider.origin} has no setting for --effort, so it is ignored."))

    async def _persist(self, prompt: Prompt) -> Reply:
        failures: list[Failure] = []
        self._prices.load_soon()
        while True:
            await self._shared_limits.wait(origin := self._endpoint.provider.origin)
            try:
                return await self._attempt(prompt)
            except Failure as failure:
                failures.append(failure)
                delay = self._policy.delay(failures)
                if delay is None:
                    if self._downgrades.make(prompt, failure):
                        continue
                    raise
                if failure.kind == "rate_limited":
                    self._shared_limits.hold(origin, delay)
                self._emit(Retrying(len(failures), round(delay * 1000), failure.message))
            await asyncio.sleep(delay)

    async def _attempt(self, prompt: Prompt) -> Reply:
        reply, cache_written = await self._endpoint.ask(
            self._downgrades.applied_to(prompt), lambda text: self._emit(TextStreamed(text))
        )
        for warning in self._downgrades.settle(prompt):
            self._emit(Warned(warning))
        if _was_truncated(prompt, reply.usage.input_tokens):
            self._emit(
                Warned(
                    f"{self._endpoint.provider.origin} reports far fewer input tokens than were "
                    "sent, so it probably truncates them. Raise the server's context length "
                    "(Ollama: OLLAMA_CONTEXT_LENGTH)."
                )
            )
        usage = await self._prices.added_to(reply.usage, cache_written)
        self._shared_limits.cost += usage.cost_usd or 0
        return replace(reply, usage=usage)


def _was_truncated(prompt: Prompt, input_tokens: int) -> bool:
    sent = len(prompt.system) + sum(len(message.text) for message in prompt.messages)
    return sent > _SMALLEST_TRUNCATED and 0 < input_tokens < sent / _MOST_CHARACTERS_A_TOKEN
