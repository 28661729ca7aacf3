"""A provider that is ready for requests: its settings, its secrets and its quirks."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from functools import cached_property

from synapse.config import presets
from synapse.config.choice import ENV_PROVIDER, KEY_VARIABLE, Choice, choose, layered
from synapse.config.fields import VARIABLE_IN_HEADER, names_a_credential
from synapse.config.keys import Keys, Source, slot
from synapse.config.presets import all_presets, canonical
from synapse.config.process_env import ProcessEnv
from synapse.config.quirks import Quirks, quirks_of
from synapse.config.settings import Settings
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json

OF_THE_MODEL = (
    "context_window",
    "max_output_tokens",
    "input_price",
    "cached_price",
    "output_price",
)
"""The settings that describe one model, and no other of its provider."""


class Rates(Frozen):
    """Dollars for a million tokens."""

    input: float
    cached: float
    output: float


class Provider(Frozen):
    name: str
    protocol: str
    base_url: str
    model: str
    """Empty if the server is to be asked which one it has."""
    effort: str | None = None
    rates: Rates | None = None
    overrides: Json = field(default_factory=dict)
    """The quirks that the user has set."""
    body: Json = field(default_factory=dict)
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Its key and its secret header values, by the label that is shown in their place."""

    @property
    def reasoner(self) -> str:
        """Whose reasoning state it takes. That has another form in each protocol."""
        return f"{self.protocol} {self.origin}"

    @property
    def origin(self) -> str:
        return f"{self.name}:{self.model}"

    @cached_property
    def quirks(self) -> Quirks:
        vendor = presets.behind(self.name, self.base_url)
        return replace(quirks_of(self.protocol, vendor, self.model), **self.overrides)


def secrets_of(providers: Iterable[Provider]) -> list[tuple[str, str]]:
    return [secret for provider in providers for secret in provider.secrets.items()]


def resolve(
    env: ProcessEnv, settings: Settings, name: str | None, model: str | None
) -> tuple[list[Provider], list[str]]:
    """The provider for a run, then its fallbacks; and what the user should be warned of."""
    keys = Keys(env)
    choice = choose(env, settings, keys, name, model)
    providers = [ready(choice, keys)]
    warnings = [choice.note] if choice.note else []
    for fallback in choice.values.fallback_models:
        other, model = split_fallback(fallback, choice.name, settings)
        if other == choice.name:
            rates = _rates(choice, model)
            shared = {k: v for k, v in providers[0].overrides.items() if k not in OF_THE_MODEL}
            providers.append(replace(providers[0], model=model, rates=rates, overrides=shared))
            continue
        try:
            layer = ("fallback_models", {"model": model})
            providers.append(ready(layered(env, settings, other, [layer]), keys))
        except InvalidError as error:
            warnings.append(f"The fallback {fallback} cannot be used: {error.message}")
    return list({provider.origin: provider for provider in providers}.values()), warnings


def split_fallback(fallback: str, own: str, settings: Settings) -> tuple[str, str]:
    """The provider and the model. A model's own name may hold a colon, as in `qwen3:8b`."""
    prefix, _, rest = fallback.partition(":")
    is_provider = canonical(prefix) in (own, *settings.providers, *all_presets())
    return (canonical(prefix), rest) if rest and is_provider else (own, fallback)


def find_key(choice: Choice, keys: Keys) -> tuple[str | None, Source]:
    name = slot(choice.name, choice.values.base_url or "")
    found = keys.find(choice.key_variables, name, in_keyring=choice.values.in_keyring)
    return (
        keys.find([KEY_VARIABLE], None, in_keyring=False)
        if choice.spare_key and not found[0]
        else found
    )


def ready(choice: Choice, keys: Keys, *, needs_model: bool = True) -> Provider:
    """Gather a choice's secrets, or say what is missing."""
    values, preset = choice.values, all_presets().get(choice.name)
    if values.base_url is None:
        raise _lacks(choice, "base URL", "--base-url", "SYNAPSE_BASE_URL")
    if needs_model and values.model is None and not (preset and preset.local):
        raise _lacks(choice, "model", "--model", "SYNAPSE_MODEL")
    headers, secrets = _headers(choice, keys)
    key, source = find_key(choice, keys)
    is_locked = values.in_keyring and keys.keyring_fault
    if not key and (is_locked or (choice.needs_key and not secrets)):
        raise _no_key(choice, keys)
    if key:
        check_secret(key, " or ".join(f"${name}" for name in choice.key_variables) or source)
    overrides = values.model_dump(
        include={"auth", "context_window", "max_output_tokens", "native_schema"}, exclude_none=True
    )
    return Provider(
        choice.name,
        values.protocol or "openai",
        values.base_url,
        values.model or "",
        rates=_rates(choice, values.model),
        overrides=overrides | ({} if values.prompt_cache else {"cache": {}, "cache_key": False}),
        body=values.body,
        key=key,
        headers=headers,
        secrets=secrets | ({"PROVIDER_KEY": key} if key else {}),
    )


def check_secret(value: str, where: str) -> None:
    if not (value.isascii() and value.isprintable()):
        raise InvalidError(
            "config", f"{where} holds a character that no key has.", hint="Copy the key again."
        )


def _headers(choice: Choice, keys: Keys) -> tuple[dict[str, str], dict[str, str]]:
    """The headers to send, and the secrets in them."""
    values, secrets = choice.values, {}

    def look_up(label: str, variables: list[str], name: str | None) -> str:
        value, _ = keys.find(variables, name, in_keyring=values.in_keyring)
        if value is None:
            fault = f" The keyring {keys.keyring_fault}." if name and keys.keyring_fault else ""
            raise InvalidError(
                "config",
                f"A header of provider {choice.name!r} needs {label}, which is not set.{fault}",
                hint=f"Export it, or run: synapse provider set {choice.name} --header K=V",
            )
        check_secret(value, label)
        secrets[label.lstrip("$")] = value.removeprefix("Bearer ")
        return value

    headers = {
        name: re.sub(VARIABLE_IN_HEADER, lambda match: look_up(f"${match[1]}", [match[1]], None), v)
        for name, v in values.headers.items()
    }
    secrets |= {name: value for name, value in headers.items() if names_a_credential(name)}
    for name in values.secret_headers:
        headers[name] = look_up(name, [], slot(choice.name, values.base_url or "", name))
    return headers, secrets


def _rates(choice: Choice, model: str | None) -> Rates | None:
    fresh, output = choice.values.input_price, choice.values.output_price
    if fresh is None or output is None or model != choice.priced_model:
        return None
    cached = choice.values.cached_price
    return Rates(fresh, fresh if cached is None else cached, output)


def _lacks(choice: Choice, what: str, flag: str, variable: str) -> InvalidError:
    if choice.name == ENV_PROVIDER:
        return InvalidError("config", f"${variable} is not set.", hint=f"Export the {what} in it.")
    return InvalidError(
        "config",
        f"Provider {choice.name!r} has no {what}.",
        hint=f"Export {variable}, or run: synapse provider set {choice.name} {flag} …",
    )


def _no_key(choice: Choice, keys: Keys) -> InvalidError:
    variable = next(iter(choice.key_variables), KEY_VARIABLE)
    cause = f"the keyring {keys.keyring_fault}" if keys.keyring_fault else f"${variable} is not set"
    return InvalidError(
        "no_key",
        f"Provider {choice.name!r} needs a key, but {cause}.",
        hint=f"Export {variable}, or run: synapse provider set {choice.name} --api-key-stdin",
    )
