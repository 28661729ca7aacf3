"""What a reply cost: the provider's figure, else the configured prices, else genai-prices'."""

import asyncio
from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.messages import Usage

# Loading the price list takes longer than a short run's other work, so it is done in a thread,
# once the first request is on its way.
_LOAD_AFTER_SECONDS = 0.3


class Prices:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._is_listed = bool(provider.quirks.catalog) and provider.rates is None
        self._loading: asyncio.TimerHandle | None = None

    def load_soon(self) -> None:
        if self._is_listed and self._loading is None:
            loop = asyncio.get_running_loop()
            load = (None, self._list_price, Usage(), 0)
            self._loading = loop.call_later(_LOAD_AFTER_SECONDS, loop.run_in_executor, *load)

    async def are_known(self) -> bool:
        if self._provider.rates or self._provider.quirks.reports_cost:
            return True
        return (await self.added_to(Usage(input_tokens=1), 0)).cost_usd is not None

    async def added_to(self, usage: Usage, cache_written: int) -> Usage:
        # A server that reports no usage has not made the reply free.
        if usage.cost_usd is not None or not usage.input_tokens:
            return usage
        if rates := self._provider.rates:
            fresh = usage.input_tokens - usage.cached_tokens
            millionths = fresh * rates.input + usage.cached_tokens * rates.cached
            return replace(usage, cost_usd=(millionths + usage.output_tokens * rates.output) / 1e6)
        if self._is_listed:
            cost = await asyncio.to_thread(self._list_price, usage, cache_written)
            return replace(usage, cost_usd=cost)
        return usage

    def _list_price(self, usage: Usage, cache_written: int) -> float | None:
        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=cache_written,
            output_tokens=usage.output_tokens,
        )
        model, catalog = self._provider.model, self._provider.quirks.catalog
        try:
            return float(genai_prices.calc_price(tokens, model, provider_id=catalog).total_price)
        except (LookupError, ValueError):  # An unknown model, or counts that do not add up.
            return None
