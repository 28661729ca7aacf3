"""What one model, at one vendor, over one protocol, needs of a request. From `quirks.toml`."""

import re
import tomllib
from dataclasses import field
from functools import cache
from pathlib import Path

from synapse.config.presets import Preset
from synapse.core.frozen import Frozen
from synapse.core.messages import Json

_CONDITIONS = ("protocol", "presets", "model")


class Quirks(Frozen):
    auth: str = "bearer"
    """`bearer`, or the name of the header that takes the bare key."""
    context_window: int = 128_000
    max_output_tokens: int | None = None
    output_field: str = "max_tokens"
    """What Chat Completions calls that limit."""
    body: Json = field(default_factory=dict)
    """Added to every request."""
    cache: Json = field(default_factory=dict)
    """Added to every request to turn prompt caching on."""
    cache_key: bool = False
    """Whether to send a `prompt_cache_key`."""
    effort_field: str = ""
    """The dotted path that takes the level of effort."""
    effort_values: Json = field(default_factory=dict)
    """Levels that go by another name."""
    effort_on: Json = field(default_factory=dict)
    """Added for every level but `off`."""
    effort_off: Json = field(default_factory=dict)
    native_schema: bool = True
    """Whether an output schema can be sent together with tools."""
    images_in_results: bool = True
    call_id: str | None = None
    """The form that a tool call's id must have."""
    always_reasoning_content: bool = False
    states_cost: bool = False
    """Whether each reply says what it cost."""
    catalog: str = ""
    """The provider whose prices to look up in genai-prices."""


def quirks_of(protocol: str, preset: Preset | None, model: str) -> Quirks:
    fields: Json = {}
    for rule in _rules():
        if (
            rule.get("protocol", protocol) == protocol
            and ("presets" not in rule or (preset and preset.name in rule["presets"]))
            and re.search(rule.get("model", ""), model, re.IGNORECASE)
        ):
            fields |= {key: value for key, value in rule.items() if key not in _CONDITIONS}
    if preset:
        catalog = preset.name if preset.catalog is None else preset.catalog
        fields["catalog"] = "" if preset.local else catalog
    return Quirks(**fields)


@cache
def _rules() -> list[Json]:
    return list(tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["rule"])
