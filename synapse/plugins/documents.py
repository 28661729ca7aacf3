"""The two JSON files about plugins: the user's index of them, and a project's lock."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from synapse.config.settings import Section, problem_of, read_json, unreadable
from synapse.plugins.manifest import Digest, Name, Version

LOCK = Path(".synapse", "plugins.lock")


class Installed(Section):
    sha256: Digest
    accepted: bool = False
    """Whether this user has ever said `plugin use` to it."""


class Index(Section):
    version: Literal[1] = 1
    plugins: dict[Name, dict[Version, Installed]] = {}


class Pin(Section):
    version: Version
    sha256: Digest


class EarlierPin(Pin):
    name: Name


class Lock(Section):
    version: Literal[1] = 1
    plugins: dict[Name, Pin] = {}
    history: list[EarlierPin] = []


D = TypeVar("D", Index, Lock)


def load(path: Path, form: type[D]) -> D:
    """A missing file counts as an empty one."""
    try:
        return form.model_validate(read_json(path) or {})
    except ValidationError as error:
        raise unreadable(path, problem_of(error)) from None


def encoded(document: Index | Lock) -> bytes:
    return document.model_dump_json(indent=2).encode() + b"\n"
