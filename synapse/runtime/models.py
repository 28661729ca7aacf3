"""Which model a profile gets."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from synapse.agent.loop import Model
from synapse.config import providers
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import Provider, secrets_of, split_fallback
from synapse.core.errors import InvalidError
from synapse.core.events import Emit
from synapse.core.frozen import Frozen
from synapse.delegation.profile import Profile
from synapse.providers.client import Client
from synapse.providers.retry import RetryPolicy
from synapse.runtime.config import RunConfig
from synapse.runtime.connection import connect, refuse_unpriced
from synapse.runtime.options import RunOptions
from synapse.runtime.replay import ReplayModels
from synapse.runtime.result import ResultBuilder


def with_profile_model(options: RunOptions, config: RunConfig) -> RunOptions:
    """For the main agent. Flags beat a fixed route, and choose among a list."""
    profile = config.extensions.profile
    options = replace(options, effort=options.effort or profile.effort)
    routes = _routes(profile, config)
    fitting = [
        (provider, model)
        for provider, model in routes
        if options.model in (None, model) and (not provider or options.provider in (None, provider))
    ]
    if fitting:
        return replace(options, provider=fitting[0][0] or options.provider, model=fitting[0][1])
    if len(routes) > 1:
        message = f"The agent {profile.name} runs only on {', '.join(profile.models)}."
        raise InvalidError("usage", message, hint="Give one of those, or leave the choice to it.")
    return options


class LiveModels(Frozen):
    """For sub-agents. Each gets a client of its own, so that its retries and fallbacks are too."""

    env: ProcessEnv
    config: RunConfig
    chain: Sequence[Provider]
    ledger: ResultBuilder
    replay: ReplayModels | None
    options: RunOptions

    async def open(
        self, profile: Profile, emit: Emit, stack: AsyncExitStack
    ) -> tuple[Sequence[Provider], Model]:
        if self.replay:
            return self.chain, self.replay.next_child(profile.name)
        chain, model = await self._connect(profile, emit, stack)
        self.ledger.redact.learn(secrets_of(chain))
        if self.config.limits.cost or profile.max_cost:
            await refuse_unpriced(chain)
        return chain, model

    def for_media(self) -> Provider | None:
        """The provider of images and speech. None in a replay, and in a preview without one."""
        if self.replay or not self.chain:
            return None
        if self.config.limits.cost:
            message = "The cost of images and speech is not known, so it cannot be capped."
            raise InvalidError("no_price", message, hint="Limit the run with --max-turns instead.")
        provider = self.chain[0]
        if name := self.env.variable("SYNAPSE_MEDIA_PROVIDER"):
            provider = providers.resolve(self.env, self.config.settings, name, "any")[0][0]
            self.ledger.redact.learn(secrets_of([provider]))
        if provider.protocol not in ("openai", "responses"):
            message = f"{provider.name} is not OpenAI-compatible, as images and speech need."
            raise InvalidError("config", message, hint="Name one in SYNAPSE_MEDIA_PROVIDER.")
        return provider

    async def try_the_reviewer(self) -> None:
        """A key that it lacks must show before the work has been paid for."""
        if (reviewer := self.config.extensions.reviewer) and reviewer.models and not self.replay:
            async with AsyncExitStack() as stack:
                await self.open(reviewer, self.ledger.emit, stack)

    async def _connect(
        self, profile: Profile, emit: Emit, stack: AsyncExitStack
    ) -> tuple[Sequence[Provider], Model]:
        if profile.scope == "project":  # A repository does not outbid the user's flags.
            models = () if self.options.model else profile.models
            profile = replace(profile, models=models, effort=self.options.effort or profile.effort)
        now = f"{self.ledger.result.provider}:{self.ledger.result.model}"
        at = next((at for at, each in enumerate(self.chain) if each.origin == now), 0)
        effort = profile.effort or self.chain[at].effort
        if routes := _routes(profile, self.config):
            provider, model = routes[0]
            options = RunOptions(
                provider or self.chain[0].name,
                model,
                effort,
                shared_limits=self.options.shared_limits,
            )
            return await connect(self.env, self.config.settings, options, emit, stack)
        chain = [replace(each, effort=effort) for each in self.chain[at:]]
        client = Client(
            chain, RetryPolicy.from_environment(self.env), self.options.shared_limits, emit
        )
        stack.push_async_callback(client.aclose)
        return chain, client


def _routes(profile: Profile, config: RunConfig) -> list[tuple[str, str]]:
    """Each a provider, which is empty for the run's own, and a model."""
    routes = [split_fallback(route, "", config.settings) for route in profile.models]
    if profile.scope == "project" and any(provider for provider, _ in routes):
        message = f"{profile.path}: a project's profile can name a model, but not a provider."
        raise InvalidError("config", message, hint="Move it to agents/ in your data directory.")
    return routes
