"""The providers that Synapse knows by name, from `presets.toml`."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen


class Preset(Frozen):
    """The built-in defaults for one vendor or local server."""

    name: str
    aliases: Sequence[str] = ()
    base_url: str | None = None
    other_urls: Sequence[str] = ()
    """The vendor's other URLs, to which its key may also be sent."""
    url_variable: str | None = None
    """The variable that overrides the URL in the vendor's SDK. The key then belongs to that URL."""
    url_path: str = ""
    """The path to append to the value of `url_variable`, if it is missing."""
    own_url: bool = False
    """Whether each user has their own URL. The key then belongs to the first URL that they give."""
    protocol: str = "openai"
    auth: str | None = None
    key_variables: Sequence[str] = ()
    model: str | None = None
    local: bool = False
    """Whether the user runs the server. It then needs no key, is free, and can name its model."""
    catalog: str | None = None
    """The vendor's name in genai-prices, if that differs. Empty if it is not listed there."""

    def url_from_env(self, env: ProcessEnv) -> str | None:
        """Return the value of `url_variable`, if the preset has one and it is set."""
        if not self.url_variable:
            return None
        return env.variable(self.url_variable)

    def urls(self, env: ProcessEnv) -> list[str]:
        """Return the URLs that the preset's key may be sent to. The first is the default."""
        if url := self.url_from_env(env):
            return [url.rstrip("/").removesuffix(self.url_path) + self.url_path]
        if self.base_url:
            return [self.base_url, *self.other_urls]
        return []


@cache
def all_presets() -> Mapping[str, Preset]:
    """Return every preset by name, in the order of `presets.toml`."""
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {name: Preset(name, **fields) for name, fields in document["presets"].items()}


def canonical_name(name: str) -> str:
    """Resolve an alias to its preset's name. Return any other name unchanged."""
    for preset in all_presets().values():
        if name in preset.aliases:
            return preset.name
    return name


def find_vendor(name: str, url: str) -> Preset | None:
    """Return the preset that has this name or, failing that, the hosted one at this URL."""
    presets = all_presets()
    if name in presets:
        return presets[name]
    for preset in presets.values():
        if not preset.local and url in (preset.base_url, *preset.other_urls):
            return preset
    return None
