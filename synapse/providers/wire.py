"""Picks a provider's codec, and adds to its request what all four have in common. No I/O."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Protocol, cast

from synapse.config.providers import Provider
from synapse.core.messages import Json, Prompt
from synapse.core.protocols import PROTOCOLS
from synapse.providers import history
from synapse.providers.protocols.decoder import Decoder


class Codec(Protocol):
    """A module that speaks one protocol. Its body's last field is the conversation."""

    HEADERS: Mapping[str, str]

    def path(self, provider: Provider) -> str: ...
    def models_path(self, provider: Provider) -> str: ...
    def body(self, provider: Provider, prompt: Prompt) -> Json: ...
    def Decoder(self, origin: str) -> Decoder: ...


def codec_for(protocol: str) -> Codec:
    """Return the codec of a protocol. Only the protocols that a run uses are imported."""
    return cast(Codec, import_module(PROTOCOLS[protocol]))


def headers(provider: Provider) -> dict[str, str]:
    auth, key = provider.quirks.auth, provider.key
    found = {"content-type": "application/json", **codec_for(provider.protocol).HEADERS}
    if key:
        found |= {"authorization": f"Bearer {key}"} if auth == "bearer" else {auth: key}
    return found | {name.lower(): value for name, value in provider.headers.items()}


def body(provider: Provider, prompt: Prompt) -> Json:
    quirks = provider.quirks
    fitted = replace(
        prompt,
        messages=history.fit(prompt.messages, provider),
        schema=prompt.schema if quirks.native_schema else None,
    )
    request = codec_for(provider.protocol).body(provider, fitted)
    name, conversation = request.popitem()
    if quirks.cache_key:  # The same for a whole session, so that it stays with one cache.
        opening = prompt.messages[0].text.encode(errors="replace")
        request["prompt_cache_key"] = hashlib.sha256(opening).hexdigest()[:32]
    for fields in (quirks.cache, quirks.body, effort_fields(provider), provider.body):
        request = _merged(request, fields)
    request.pop(name, None)
    # Last, so that each request's bytes extend those of the one before.
    return {**request, name: conversation}


def effort_fields(provider: Provider) -> Json:
    quirks, effort = provider.quirks, provider.effort
    if effort is None or effort == "off":
        return quirks.effort_off if effort else {}
    if not quirks.effort_field:
        return quirks.effort_on
    fields = quirks.effort_values.get(effort, effort)
    for name in reversed(quirks.effort_field.split(".")):
        fields = {name: fields}
    return _merged(quirks.effort_on, fields)


def _merged(base: Json, more: Json) -> Json:
    merged = dict(base)
    for key, value in more.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both else value
    return merged
