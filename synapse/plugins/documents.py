"""The two JSON files that track plugins: the user's index, and a project's lock."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from synapse.config.settings import Section, describe_error, read_json, settings_file_error
from synapse.plugins.manifest import Digest, Name, Version

LOCK = Path(".synapse", "plugins.lock")


class Installed(Section):
    """The index's entry for one installed version of a plugin."""

    sha256: Digest
    accepted: bool = False
    """Whether the user has ever run `plugin use` on this version."""


class Index(Section):
    """The plugins that the user has installed, by name and version."""

    version: Literal[1] = 1
    plugins: dict[Name, dict[Version, Installed]] = {}

    def find(self, name: str, version: str) -> Installed | None:
        """Return the entry for a version of a plugin, or None if it is not installed."""
        return self.plugins.get(name, {}).get(version)


class Pin(Section):
    """The exact version and contents of a plugin that a project uses."""

    version: Version
    sha256: Digest


class EarlierPin(Pin):
    """A pin that was replaced, kept for `plugin rollback`."""

    name: Name


class Lock(Section):
    """A project's `.synapse/plugins.lock`: its pins, and those that they replaced."""

    version: Literal[1] = 1
    plugins: dict[Name, Pin] = {}
    history: list[EarlierPin] = []


D = TypeVar("D", Index, Lock)


def load(path: Path, model: type[D]) -> D:
    """Load an index or a lock from `path`. A missing file counts as an empty one."""
    try:
        return model.model_validate(read_json(path) or {})
    except ValidationError as error:
        raise settings_file_error(path, describe_error(error)) from None


def encoded(document: Index | Lock) -> bytes:
    """Return an index or a lock as the contents of its file."""
    return document.model_dump_json(indent=2).encode() + b"\n"
