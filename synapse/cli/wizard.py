"""The questions that `onboard` asks. Nothing is saved before the last one is answered."""

import asyncio
import getpass
import sys
from collections.abc import Sequence
from dataclasses import replace

from synapse.cli import output
from synapse.cli.authority_flags import MODE_DESCRIPTIONS
from synapse.config import providers, saved, settings
from synapse.config.choice import layered
from synapse.config.keys import Keys
from synapse.config.presets import all_presets, canonical
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import SynapseError
from synapse.core.messages import Json
from synapse.core.modes import Mode
from synapse.core.protocols import PROTOCOLS
from synapse.core.text import inert
from synapse.providers import probe

_MAX_LISTED = 30
_TYPED_KEY = "SYNAPSE_TYPED_KEY"


def run(env: ProcessEnv) -> Json:
    current = settings.load(env.config_file)
    while True:
        try:
            name, changes = _provider(env, current)
            break
        except SynapseError as error:
            output.complain(error.message, error.hint, None)
            if _pick("Start again?", ["yes", "no"], "yes") == "no":
                raise SynapseError(error.kind, "Nothing was saved.") from error
    output.note("\n".join(f"  {mode}: {meaning}" for mode, meaning in MODE_DESCRIPTIONS.items()))
    mode = Mode(_pick("Mode", list(MODE_DESCRIPTIONS), current.permissions.mode))
    return {**saved.save(env, name, changes, mode), "mode": mode}


def _provider(env: ProcessEnv, current: settings.Settings) -> tuple[str, saved.Changes]:
    """Ask for a provider, and prove that it answers."""
    name, fields = _endpoint(current)
    draft = current.model_copy(deep=True)
    # A model is still to be picked, and without one a provider is not complete.
    keys, trial = Keys(env), saved.Changes({**fields, "model": "undecided"})
    known = (
        layered(env, draft, name, []).values if name in (*draft.providers, *all_presets()) else None
    )
    saved.apply(env, draft, keys, name, trial, touch_secrets=False)
    choice = layered(env, draft, name, [])
    found, source = providers.find_key(choice, keys)
    fallback = f"the one in the {source}" if found else "none"
    key = getpass.getpass(f"API key (not shown; Enter for {fallback}): ").strip()
    if key:
        for variable in filter(env.variable, choice.key_variables):
            output.warn(f"${variable} is set, and is used before a stored key. Unset it.")
        keys = Keys(replace(env, variables={**env.variables, _TYPED_KEY: key}))
        choice = replace(choice, key_variables=(_TYPED_KEY,))
    provider = providers.ready(choice, keys)
    model = _model(provider, known.model if known else None)
    output.note("Trying it…")
    answer = asyncio.run(probe.greet(replace(provider, model=model)))
    output.note(f"{model} answered in {answer['duration_ms']:,} ms.")
    return name, saved.Changes({**fields, "model": model}, key=key or None)


def _endpoint(current: settings.Settings) -> tuple[str, Json]:
    names = list(dict.fromkeys([*current.providers, *all_presets()]))
    _list(names)
    while True:
        answer = _pick("Provider, or the base URL of another", names, None, anything=True)
        if "://" in answer:
            protocol = _pick(f"Protocol ({', '.join(PROTOCOLS)})", list(PROTOCOLS), "openai")
            name = _pick(
                "A name for it", [], None if "custom" in names else "custom", anything=True
            )
            while canonical(name) in current.providers:
                name = _pick("That name is taken. Another", [], None, anything=True)
            return canonical(name), {"base_url": answer, "protocol": protocol}
        if (name := canonical(answer.lower())) in names or (name := answer) in names:
            break
        output.note("Give a number, a name from the list, or a URL that starts with https://.")
    preset = all_presets().get(name)
    if preset and (preset.local or preset.own_url) and name not in current.providers:
        return name, {"base_url": _pick("Base URL", [], preset.base_url, anything=True)}
    return name, {}


def _model(provider: providers.Provider, usual: str | None) -> str:
    try:
        served = asyncio.run(probe.models(provider))
    except SynapseError as error:
        if error.kind in ("auth", "connection", "tls"):
            raise
        output.note(f"It does not list its models: {error.message}")
        served = []
    default = usual if usual in served or not served else served[0] if len(served) == 1 else None
    shown = served
    while True:
        _list(shown[:_MAX_LISTED])
        if len(shown) > _MAX_LISTED:
            output.note(f"  …and {len(shown) - _MAX_LISTED:,} more. Type part of a name to search.")
        answer = _pick("Model", shown[:_MAX_LISTED], default, anything=True)
        matching = [model for model in served if answer.lower() in model.lower()]
        if answer in (*served, default) or not matching:
            return answer
        shown = matching


def _list(names: Sequence[str]) -> None:
    for number, name in enumerate(names, start=1):
        output.note(f"{number:3}  {name}")


def _pick(
    question: str, names: Sequence[str], default: str | None, *, anything: bool = False
) -> str:
    """A name, by its number or its unique start. With `anything`, other answers pass too."""
    while True:
        output.write(
            output.STDERR, inert(f"{question} [{default}]: " if default else f"{question}: ")
        )
        if not (line := sys.stdin.readline()):
            raise EOFError
        answer = line.strip() or default or ""
        if answer.isdecimal() and 1 <= int(answer) <= len(names):
            return names[int(answer) - 1]
        if answer and anything:
            return answer
        if answer and len(close := [name for name in names if name.startswith(answer)]) == 1:
            return close[0]
