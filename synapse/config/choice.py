"""Which provider a run uses, and where each of its settings comes from. It reads no secret."""

from collections.abc import Mapping
from dataclasses import replace

from synapse.config import legacy_home
from synapse.config.keys import Keys
from synapse.config.presets import Preset, all_presets, canonical
from synapse.config.process_env import ProcessEnv
from synapse.config.settings import ProviderSettings, Settings, provider_settings
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json

ENV_PROVIDER = "env"
"""The name of the provider that SYNAPSE_BASE_URL describes."""
KEY_VARIABLE = "SYNAPSE_API_KEY"
BOUND_TO_URL = ("api_key_env", "headers", "secret_headers", "in_keyring")
"""The settings that lead to a secret, and so do not outlive a change of URL."""

_VARIABLES = {
    "base_url": "SYNAPSE_BASE_URL",
    "model": "SYNAPSE_MODEL",
    "protocol": "SYNAPSE_PROTOCOL",
    "fallback_models": "SYNAPSE_FALLBACK_MODELS",
}


class Choice(Frozen):
    name: str
    values: ProviderSettings
    sources: Mapping[str, str]
    """Where each value came from, and under `provider` why this one was chosen."""
    key_variables: tuple[str, ...]
    needs_key: bool
    priced_model: str | None
    """The model that the configured prices are for."""
    note: str | None = None
    spare_key: bool = False
    """Whether SYNAPSE_API_KEY serves it, should it have no key of its own."""


def choose(
    env: ProcessEnv, settings: Settings, keys: Keys, name: str | None, model: str | None = None
) -> Choice:
    """Flags beat the environment, which beats the config file, which beats a preset's key."""
    from_env = env.variable("SYNAPSE_PROVIDER") or (
        ENV_PROVIDER if env.variable("SYNAPSE_BASE_URL") else None
    )
    reasons = {
        "--provider": name,
        "$SYNAPSE_PROVIDER": env.variable("SYNAPSE_PROVIDER"),
        "$SYNAPSE_BASE_URL": from_env,
        env.config_file.name: settings.provider,
    }
    why, name = next(((why, n) for why, n in reasons.items() if n), ("", None))
    note = None
    if name is None:
        name, why, note = _by_key(env, settings, keys)
    name = canonical(name)
    # The variables describe one provider, and say nothing of another that a flag picks.
    layers = _from_variables(env) if canonical(from_env or name) == name else []
    layers += [("--model", {"model": model})] if model else []
    is_described = bool(from_env) and canonical(from_env or "") == name
    choice = layered(env, settings, name, layers, why=why, note=note, shared_key=is_described)
    is_default = canonical(from_env or settings.provider or name) == name
    return replace(choice, spare_key=is_default and not choice.values.api_key_env)


def layered(
    env: ProcessEnv,
    settings: Settings,
    name: str,
    layers: list[tuple[str, Json]],
    *,
    why: str = "",
    note: str | None = None,
    shared_key: bool = False,
) -> Choice:
    """A provider's preset, then what is saved, then `layers`, each named by its source."""
    preset, saved = all_presets().get(name), settings.providers.get(name)
    if not (preset or saved or name == ENV_PROVIDER):
        raise unknown_provider(name, settings)
    # A saved secret stays with its address, wherever a variable would move the preset.
    is_bound = saved is not None and not saved.given().keys().isdisjoint(BOUND_TO_URL)
    below = (
        _from_preset(replace(env, variables={}) if is_bound else env, preset)
        if preset
        else [("default", {"protocol": "openai"})]
    )
    below += [(env.config_file.name, saved.given())] if saved else []
    values: Json = {}
    sources = {"provider": why}
    for source, layer in [*below, *layers]:
        layer = provider_settings(layer, dict.fromkeys(layer, source)).given()
        if layer.get("base_url", values.get("base_url")) != values.get("base_url"):
            values = {key: value for key, value in values.items() if key not in BOUND_TO_URL}
        values |= layer
        sources |= dict.fromkeys(layer, source)
    chosen = ProviderSettings.model_construct(**values)
    variables = _own_variables(env, preset, chosen, is_saved=saved is not None)
    needs_key = bool(chosen.api_key_env or (variables and preset and not preset.local))
    variables += (KEY_VARIABLE,) if shared_key and not chosen.api_key_env else ()
    priced = saved.model or chosen.model if saved else None
    return Choice(name, chosen, sources, variables, needs_key, priced, note)


def unknown_provider(name: str, settings: Settings) -> InvalidError:
    import difflib

    close = difflib.get_close_matches(name.lower(), [*settings.providers, *all_presets()], n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return InvalidError(
        "config",
        f"There is no provider named {name!r}.",
        hint=f"{guess}See: synapse provider list --all",
    )


def presets_with_keys(env: ProcessEnv, keys: Keys) -> dict[str, str]:
    """The presets whose key is at hand, with the variable that holds it."""
    return {
        preset.name: variable
        for find in (env.variable, keys.in_file)
        for preset in all_presets().values()
        for variable in reversed(preset.key_variables)
        if find(variable)
    }


def _by_key(env: ProcessEnv, settings: Settings, keys: Keys) -> tuple[str, str, str | None]:
    found = presets_with_keys(env, keys)
    advice = legacy_home.advice(env, settings)
    # The old settings may keep a gateway's key under a vendor's name.
    if not found or (advice and (env.data_dir / legacy_home.FILES[0]).exists()):
        is_half_done = env.variable("SYNAPSE_MODEL") or env.variable(KEY_VARIABLE)
        raise InvalidError(
            "no_provider",
            "No model provider is set up"
            + (": $SYNAPSE_BASE_URL is not set." if is_half_done else "."),
            hint=advice
            or "Run `synapse onboard`, or export a key such as ANTHROPIC_API_KEY, or "
            "SYNAPSE_BASE_URL, SYNAPSE_MODEL and SYNAPSE_API_KEY. `synapse demo` needs none.",
        )
    name, *others = found
    note = (
        f"Using {name} (${found[name]}); there are also keys for {', '.join(others)}. "
        "Pick one with --provider, SYNAPSE_PROVIDER or `synapse provider use`."
    )
    return name, f"${found[name]}", note if others else None


def _from_variables(env: ProcessEnv) -> list[tuple[str, Json]]:
    return [
        (f"${variable}", {key: value.split(",") if key == "fallback_models" else value})
        for key, variable in _VARIABLES.items()
        if (value := env.variable(variable))
    ]


def _from_preset(env: ProcessEnv, preset: Preset) -> list[tuple[str, Json]]:
    defaults = {"protocol": preset.protocol, "model": preset.model, "auth": preset.auth}
    moved = preset.url_variable and env.variable(preset.url_variable)
    source = f"${preset.url_variable}" if moved else "preset"
    return [("preset", defaults), *((source, {"base_url": url}) for url in preset.urls(env)[:1])]


def _own_variables(
    env: ProcessEnv, preset: Preset | None, chosen: ProviderSettings, *, is_saved: bool
) -> tuple[str, ...]:
    if chosen.api_key_env:
        return (chosen.api_key_env,)
    if preset and (chosen.base_url in preset.urls(env) or (preset.own_url and not is_saved)):
        return tuple(preset.key_variables)
    return ()
