"""Saving, choosing and removing providers."""

import re
from collections.abc import Mapping
from dataclasses import field

from synapse.config import settings as config
from synapse.config.choice import (
    BOUND_TO_URL,
    ENV_PROVIDER,
    KEY_VARIABLE,
    Choice,
    layered,
    unknown_provider,
)
from synapse.config.keys import Keys, slot
from synapse.config.listing import as_saved, is_literal_secret
from synapse.config.presets import Preset, all_presets, canonical
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import OF_THE_MODEL, check_secret
from synapse.config.settings import ProviderSettings, Settings, provider_settings
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.core.modes import Mode

_NEVER_FOLLOWS = (
    "A key never follows to another URL. Give one with --api-key-env or --api-key-stdin."
)
_FLAGS = {key: "--" + key.replace("_", "-") for key in ProviderSettings.model_fields} | {
    "headers": "--header",
    "fallback_models": "--fallback-model",
}


class Changes(Frozen):
    fields: Json = field(default_factory=dict)
    """Of `ProviderSettings`. None leaves one as it is."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """An empty value removes the header."""
    key: str | None = field(default=None, repr=False)


def save(env: ProcessEnv, name: str, changes: Changes, mode: Mode | None = None) -> Json:
    """Add or change a provider, and make it the active one. `mode` is saved with it."""
    keys = Keys(env)
    with config.editing(env.config_file) as settings:
        notes = apply(env, settings, keys, name, changes)
        settings.permissions.mode = mode or settings.permissions.mode
    return as_saved(env, settings, keys, canonical(name), notes)


def activate(env: ProcessEnv, name: str) -> Json:
    """Make a provider the active one. A preset is saved, with today's default model."""
    name, keys = canonical(name), Keys(env)
    with config.editing(env.config_file) as settings:
        if name not in (*settings.providers, *all_presets()):
            raise unknown_provider(name, settings)
        notes = apply(env, settings, keys, name, Changes())
    return as_saved(env, settings, keys, name, notes)


def remove(env: ProcessEnv, name: str) -> Json:
    """Remove a provider with its stored secrets."""
    name, keys = canonical(name), Keys(env)
    with config.editing(env.config_file) as settings:
        if name not in settings.providers:
            known = f"Saved: {', '.join(settings.providers) or 'none'}."
            raise InvalidError("config", f"No provider named {name!r} is saved.", hint=known)
        values = layered(env, settings, name, []).values
        keys.forget(_slots(name, values), in_keyring=values.in_keyring)
        del settings.providers[name]
        settings.provider = None if settings.provider == name else settings.provider
    notes = (
        [f"Its key is still in the keyring, which {keys.keyring_fault}."]
        if keys.keyring_fault
        else []
    )
    notes += [
        f"{other} falls back to {fallback}, which now names a model of its own."
        for other, saved in settings.providers.items()
        for fallback in saved.fallback_models
        if fallback.startswith(f"{name}:") and name not in all_presets()
    ]
    return {"removed": name, "active": settings.provider, "warnings": notes}


def apply(
    env: ProcessEnv,
    settings: Settings,
    keys: Keys,
    name: str,
    changes: Changes,
    *,
    touch_secrets: bool = True,
) -> list[str]:
    """Change `settings` and the stored secrets, and say what the user may not expect.

    All that can be refused is refused before any secret is touched.
    """
    name = _checked_name(name)
    preset, saved = all_presets().get(name), settings.providers.get(name)
    before = layered(env, settings, name, []).values if saved else None
    given = provider_settings(changes.fields, _FLAGS).model_dump(
        exclude_unset=True, exclude_none=True
    )
    values, notes = (
        _kept(saved, before, given) if saved and before else (_seeded(env, preset, given), [])
    )
    has_moved = before and given.get("base_url", before.base_url) != before.base_url
    if changes.key:
        values.pop("api_key_env", None)
    secrets = _set_headers(values, changes.headers) | ({"": changes.key} if changes.key else {})
    # A secret is filed under its address, which must then not depend on a variable.
    if preset and preset.url_variable and (secrets or changes.headers or "api_key_env" in given):
        values.setdefault("base_url", before.base_url if before else preset.base_url)
    settings.providers[name] = provider_settings(values | given, _FLAGS)
    settings.provider = name
    after = layered(env, settings, name, [])
    _refuse_incomplete(after, secrets)
    if not touch_secrets:
        return []
    stored, has_variable = settings.providers[name], "api_key_env" in given
    _move_secrets(keys, before, after, stored, secrets, has_variable=has_variable)
    is_elsewhere = preset and preset.key_variables and not preset.local and not after.key_variables
    has_key = changes.key or stored.api_key_env
    if (has_moved or is_elsewhere) and "base_url" in given and not has_key:
        notes.append(_NEVER_FOLLOWS)
        if env.variable(KEY_VARIABLE):
            notes.append(f"Until then, ${KEY_VARIABLE} is sent there.")
    return notes


def _move_secrets(
    keys: Keys,
    before: ProviderSettings | None,
    after: Choice,
    stored: ProviderSettings,
    secrets: Mapping[str, str],
    *,
    has_variable: bool,
) -> None:
    """Store the new ones and forget the stale ones. A variable replaces a stored key."""
    name, url = after.name, after.values.base_url or ""
    if secrets:
        source = keys.store({slot(name, url, header): value for header, value in secrets.items()})
        stored.in_keyring |= source == "keyring"
    if before:
        stale = set(_slots(name, before)) - set(_slots(name, after.values))
        stale |= {slot(name, url)} if has_variable else set()
        keys.forget(stale, in_keyring=before.in_keyring)
    stored.in_keyring &= not has_variable or bool(stored.secret_headers)


def _seeded(env: ProcessEnv, preset: Preset | None, given: Json) -> Json:
    """A new provider's start. It is written down, so that no upgrade or variable changes it."""
    if preset is None:
        return {}
    values: Json = {"model": preset.model}
    is_moved = preset.url_variable and env.variable(preset.url_variable) and "base_url" not in given
    if is_moved:
        values["base_url"] = preset.urls(env)[0]
    if is_moved or (preset.own_url and "base_url" in given):
        variable = preset.key_variables[0]
        values["api_key_env"] = variable if env.variable(variable) or not preset.local else None
    return values


def _kept(saved: ProviderSettings, before: ProviderSettings, given: Json) -> tuple[Json, list[str]]:
    """What outlives a change, and a word on what does not."""
    values = saved.given()
    if given.get("base_url", before.base_url) != before.base_url:
        values = {key: value for key, value in values.items() if key not in BOUND_TO_URL}
    is_other_model = before.model and given.get("model", before.model) != before.model
    stale = [key for key in OF_THE_MODEL if is_other_model and key in values and key not in given]
    flags = ", ".join(_FLAGS[key] for key in stale)
    note = f"These described {before.model}, and were dropped: {flags}."
    return {key: values[key] for key in values if key not in stale}, [note] if stale else []


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name) or name == ENV_PROVIDER:
        raise InvalidError(
            "usage",
            f"{name!r} cannot name a provider.",
            hint=f"Use letters, digits, '.', '_' and '-'. The name {ENV_PROVIDER!r} is reserved.",
        )
    return canonical(name)


def _set_headers(values: Json, changes: Mapping[str, str]) -> dict[str, str]:
    """Put `changes` in `values`, but for the secret ones, which are returned."""
    provider_settings({"headers": changes}, _FLAGS)
    changed = set(map(str.lower, changes))
    secrets = {name: v for name, v in changes.items() if v and is_literal_secret(name, v)}
    kept = {name: v for name, v in values.get("headers", {}).items() if name.lower() not in changed}
    values["headers"] = kept | {name: v for name, v in changes.items() if v and name not in secrets}
    names = [name for name in values.get("secret_headers", []) if name.lower() not in changed]
    values["secret_headers"] = [*names, *secrets]
    return secrets


def _refuse_incomplete(choice: Choice, secrets: Mapping[str, str]) -> None:
    values, preset = choice.values, all_presets().get(choice.name)
    missing = {
        "--base-url": values.base_url is None,
        "--model": values.model is None and not (preset and preset.local),
        "--input-price": values.input_price is None and values.output_price is not None,
        "--output-price": values.output_price is None and values.input_price is not None,
    }
    if flags := [flag for flag, is_missing in missing.items() if is_missing]:
        hint = None if preset else "Or pick a preset: synapse provider list --all"
        message = f"Provider {choice.name!r} needs {' and '.join(flags)}."
        raise InvalidError("usage", message, hint=hint)
    for value in secrets.values():
        check_secret(value, "The key")


def _slots(name: str, values: ProviderSettings) -> list[str]:
    return [slot(name, values.base_url or "", header) for header in ("", *values.secret_headers)]
