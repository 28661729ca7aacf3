"""Calculating what a reply cost."""

import asyncio
from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.messages import Usage

# Loading the price list takes longer than all of a short run's other work, so it happens in a
# thread, after the first request has been sent.
_LOAD_AFTER_SECONDS = 0.3


class Prices:
    """The prices of one provider and model.

    A cost that the provider reports comes first, then the prices that the user has configured, and
    last the list prices in the `genai-prices` package.
    """

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._uses_list_prices = bool(provider.quirks.catalog) and provider.rates is None
        self._preload: asyncio.TimerHandle | None = None

    def schedule_preload(self) -> None:
        """Arrange for the price list to load in the background, if it will be needed."""
        if self._uses_list_prices and self._preload is None:
            loop = asyncio.get_running_loop()

            def preload() -> None:
                loop.run_in_executor(None, self._list_price, Usage(), 0)

            self._preload = loop.call_later(_LOAD_AFTER_SECONDS, preload)

    async def are_known(self) -> bool:
        """Return whether this model's replies will have a known cost."""
        if self._provider.rates or self._provider.quirks.reports_cost:
            return True
        sample = await self.with_cost(Usage(input_tokens=1), 0)
        return sample.cost_usd is not None

    async def with_cost(self, usage: Usage, cache_written: int) -> Usage:
        """Return `usage` with its cost filled in, if that can be determined."""
        # If the server reports no usage, the cost is unknown, not zero.
        if usage.cost_usd is not None or not usage.input_tokens:
            return usage
        if rates := self._provider.rates:
            uncached_tokens = usage.input_tokens - usage.cached_tokens
            microdollars = (
                uncached_tokens * rates.input
                + usage.cached_tokens * rates.cached
                + usage.output_tokens * rates.output
            )
            return replace(usage, cost_usd=microdollars / 1e6)
        if self._uses_list_prices:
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
        model = self._provider.model
        catalog = self._provider.quirks.catalog
        try:
            return float(genai_prices.calc_price(tokens, model, provider_id=catalog).total_price)
        except (LookupError, ValueError):  # An unknown model, or counts that do not add up.
            return None
