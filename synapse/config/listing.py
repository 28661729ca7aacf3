"""Providers as the `provider` commands show them, with no secret in sight."""

import re
from contextlib import suppress
from dataclasses import replace

from synapse.config import settings as config
from synapse.config.choice import (
    Choice,
    choose,
    layered,
    presets_with_keys,
)
from synapse.config.fields import VARIABLE_IN_HEADER, names_a_credential
from synapse.config.keys import Keys
from synapse.config.presets import all_presets
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import find_key, split_fallback
from synapse.config.settings import Settings
from synapse.core.errors import InvalidError
from synapse.core.messages import Json


def describe_all(env: ProcessEnv, *, every_preset: bool = False) -> list[Json]:
    """The providers that are at hand. The active one is what `exec` would use."""
    settings, keys = config.load(env.config_file), Keys(env)
    presets = all_presets() if every_preset else presets_with_keys(env, keys)
    choices = {name: layered(env, settings, name, []) for name in (*settings.providers, *presets)}
    active = _active(env, settings, keys)
    choices |= {active.name: active} if active else {}
    return [describe(choice, settings, keys, choice is active) for choice in choices.values()]


def describe_one(env: ProcessEnv, name: str | None) -> Json:
    settings, keys = config.load(env.config_file), Keys(env)
    choice, active = choose(env, settings, keys, name), _active(env, settings, keys)
    shown = describe(choice, settings, keys, bool(active and active.name == choice.name))
    return {**shown, "warnings": [choice.note] if choice.note else []}


def describe(choice: Choice, settings: Settings, keys: Keys, active: bool) -> Json:
    """A provider as it is shown, with no secret in it."""
    values = choice.values
    hidden = [name for name, value in values.headers.items() if is_literal_secret(name, value)]
    fallbacks = [split_fallback(model, choice.name, settings) for model in values.fallback_models]
    return {
        "name": choice.name,
        "active": active,
        **values.model_dump(exclude={"secret_headers", "in_keyring"}),
        "headers": values.headers | dict.fromkeys([*hidden, *values.secret_headers], "[hidden]"),
        "fallbacks": [{"provider": name, "model": model} for name, model in fallbacks],
        "key_source": find_key(choice, keys)[1],
        "key_variables": list(choice.key_variables),
    }


def _active(env: ProcessEnv, settings: Settings, keys: Keys) -> Choice | None:
    with suppress(InvalidError):  # A list is where one looks for the mend.
        return choose(env, settings, keys, None)
    return None


def as_saved(env: ProcessEnv, settings: Settings, keys: Keys, name: str, notes: list[str]) -> Json:
    active = _active(env, settings, keys)
    is_active = bool(active and active.name == name)
    if active and not is_active:
        notes = [*notes, f"{active.sources['provider']} is set, and overrides this choice here."]
    choice = replace(
        layered(env, settings, name, []), spare_key=bool(is_active and active and active.spare_key)
    )
    described = describe(choice, settings, keys, is_active)
    if choice.needs_key and described["key_source"] == "none":
        notes = [
            *notes,
            f"It has no key yet: export {choice.key_variables[0]}, or use --api-key-stdin.",
        ]
    return {**described, "warnings": notes}


def is_literal_secret(name: str, value: str) -> bool:
    return names_a_credential(name) and not re.search(VARIABLE_IN_HEADER, value)
