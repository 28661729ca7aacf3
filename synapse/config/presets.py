"""The providers that Synapse knows by name, from `presets.toml`."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen


class Preset(Frozen):
    name: str
    aliases: Sequence[str] = ()
    base_url: str | None = None
    other_urls: Sequence[str] = ()
    """The same vendor's other addresses, to which its key may go too."""
    url_variable: str | None = None
    """Where the vendor's SDK looks for another address. The key beside it belongs to that one."""
    url_path: str = ""
    own_url: bool = False
    """Each user has their own address, so the key belongs to the first that they name."""
    protocol: str = "openai"
    auth: str | None = None
    key_variables: Sequence[str] = ()
    model: str | None = None
    local: bool = False
    """A server that the user runs: it needs no key, has no price, and is asked for its model."""
    catalog: str | None = None
    """Its name in genai-prices, if that differs; empty if it is not there."""

    def urls(self, env: ProcessEnv) -> list[str]:
        """The addresses that its key variables belong to. The first is the default."""
        if self.url_variable and (url := env.variable(self.url_variable)):
            return [url.rstrip("/").removesuffix(self.url_path) + self.url_path]
        return [self.base_url, *self.other_urls] if self.base_url else []


@cache
def all_presets() -> Mapping[str, Preset]:
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {name: Preset(name, **fields) for name, fields in document["presets"].items()}


def canonical(name: str) -> str:
    return next((preset.name for preset in all_presets().values() if name in preset.aliases), name)


def behind(name: str, url: str) -> Preset | None:
    """The vendor that a provider is, by its name or else by its address."""
    presets = all_presets()
    hosted = (preset for preset in presets.values() if not preset.local)
    at_url = (preset for preset in hosted if url in (preset.base_url, *preset.other_urls))
    return presets.get(name) or next(at_url, None)
