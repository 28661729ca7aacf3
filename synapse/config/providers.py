"""Which endpoint, model and key a run uses, and the providers that the user has saved."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import ValidationError

from synapse.config import settings as config
from synapse.config.host import Host
from synapse.config.settings import ProviderSettings, Settings
from synapse.core.errors import InvalidError
from synapse.core.messages import Json

DEFAULT_CONTEXT_WINDOW = 128_000
ENV_PROVIDER = "env"
"""The name of the provider that SYNAPSE_BASE_URL describes."""

_VARIABLES = {
    "base_url": "SYNAPSE_BASE_URL",
    "model": "SYNAPSE_MODEL",
    "protocol": "SYNAPSE_PROTOCOL",
}


@dataclass(frozen=True)
class Provider:
    """All that is needed to send a request."""

    name: str
    protocol: str
    base_url: str
    model: str
    context_window: int = DEFAULT_CONTEXT_WINDOW
    key: str | None = field(default=None, repr=False)


def resolve(host: Host, settings: Settings, name: str | None, model: str | None) -> Provider:
    """The provider for a run. Flags beat the environment, which beats the config file."""
    name, chosen = _choose(host, settings, name, model)
    variable = _key_variable(host, chosen)
    key = host.variable(variable) if variable else None
    if variable and not key:
        raise InvalidError(
            "config",
            f"Provider {name!r} needs a key, but ${variable} is not set.",
            hint=f"Export it, or name another: synapse provider set {name} --api-key-env VAR",
        )
    if key and not (key.isascii() and key.isprintable()):
        raise InvalidError(
            "config", f"${variable} holds a character that no key has.", hint="Copy the key again."
        )
    window = chosen.context_window or DEFAULT_CONTEXT_WINDOW
    return Provider(name, chosen.protocol, chosen.base_url, chosen.model, window, key)


def save(host: Host, name: str, changes: Mapping[str, object]) -> Json:
    """Add a provider or change the given fields of one, and make it the active one."""
    if not re.fullmatch(r"\w[\w.-]*", name) or name == ENV_PROVIDER:
        raise InvalidError(
            "usage",
            f"{name!r} cannot name a provider.",
            hint=f"Use letters, digits, '.', '_' and '-'. The name {ENV_PROVIDER!r} is reserved.",
        )
    given = {key: value for key, value in changes.items() if value is not None}
    flags = {key: "--" + key.replace("_", "-") for key in ProviderSettings.model_fields}
    with config.editing(host.config_file) as settings:
        settings.providers[name] = _overlay(settings.providers.get(name), given, flags)
        settings.provider = name
    return _describe(host, name, settings.providers[name], active=True)


def describe_all(host: Host) -> list[Json]:
    """The saved providers and the environment's. The active one is what `exec` would use."""
    settings = config.load(host.config_file)
    providers = dict(settings.providers)
    active = None
    if host.variable("SYNAPSE_BASE_URL") or host.variable("SYNAPSE_PROVIDER") or settings.provider:
        active, chosen = _choose(host, settings, None, None)
        providers[active] = chosen
    return [_describe(host, name, saved, name == active) for name, saved in providers.items()]


def _describe(host: Host, name: str, saved: ProviderSettings, active: bool) -> Json:
    variable = _key_variable(host, saved)
    source = "environment" if variable and host.variable(variable) else "none"
    return {"name": name, "active": active, **saved.model_dump(), "key_source": source}


def _choose(
    host: Host, settings: Settings, name: str | None, model: str | None
) -> tuple[str, ProviderSettings]:
    given = {key: value for key, var in _VARIABLES.items() if (value := host.variable(var))}
    if name and name != ENV_PROVIDER and "base_url" in given:
        given = {}  # The variables describe another endpoint than the one that the flag picks.
    if model:
        given["model"] = model
    name = name or host.variable("SYNAPSE_PROVIDER")
    name = name or (ENV_PROVIDER if "base_url" in given else settings.provider)
    if name is None:
        raise InvalidError(
            "no_provider",
            "No model provider is set up.",
            hint="Export SYNAPSE_BASE_URL, SYNAPSE_MODEL and SYNAPSE_API_KEY, "
            "or run: synapse provider set --help. `synapse demo` needs none.",
        )
    saved = settings.providers.get(name)
    if saved is None and name != ENV_PROVIDER:
        known = ", ".join(settings.providers) or "none"
        raise InvalidError(
            "config", f"There is no provider named {name!r}.", hint=f"Saved providers: {known}."
        )
    chosen = _overlay(saved, given, {key: f"${var}" for key, var in _VARIABLES.items()})
    if saved and chosen.base_url != saved.base_url:
        chosen.api_key_env = None  # A provider's key goes to no other URL.
    return name, chosen


def _key_variable(host: Host, provider: ProviderSettings) -> str | None:
    """The provider's own variable, else SYNAPSE_API_KEY unless that is for another URL."""
    if provider.api_key_env or not host.variable("SYNAPSE_API_KEY"):
        return provider.api_key_env
    url = host.variable("SYNAPSE_BASE_URL")
    if url is None or _overlay(provider, {"base_url": url}, _VARIABLES) == provider:
        return "SYNAPSE_API_KEY"
    return None


def _overlay(
    saved: ProviderSettings | None, given: Mapping[str, object], labels: Mapping[str, str]
) -> ProviderSettings:
    """`saved` with the given fields replaced. `labels` say how the user spells each field."""
    try:
        return ProviderSettings.model_validate({**(saved.model_dump() if saved else {}), **given})
    except ValidationError as error:
        key, reason = config.first_problem(error)
        raise InvalidError("config", f"{labels[key]}: {reason}.") from None
