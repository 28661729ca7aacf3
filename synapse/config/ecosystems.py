"""The toolchains that Synapse knows, from `ecosystems.toml`, which explains each field."""

import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from synapse.core.frozen import Frozen


class Clue(Frozen):
    """A file, or something in a file, that shows a fact about a project."""

    files: Sequence[str]
    key: str = ""
    pattern: str = ""
    executable: bool = False


class Command(Frozen):
    """A command, and the clues of which one must be found for it to apply, if it has any."""

    text: str
    when: Sequence[Clue]


class Ecosystem(Frozen):
    """A package manager or build tool: how to recognize it, and how it runs tests."""

    name: str
    markers: Sequence[str]
    when: Sequence[Clue]
    tests: Sequence[Command]
    language: str = ""


@cache
def all_ecosystems() -> Sequence[Ecosystem]:
    """Return every ecosystem, in the order of `ecosystems.toml`."""
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

    def clues(when: str | None) -> list[Clue]:
        if when is None:
            return []
        return [Clue(**fields) for fields in document["evidence"].get(when, [{"files": [when]}])]

    ecosystems = []
    for name, row in document["ecosystems"].items():
        tests = [Command(test["command"], clues(test.get("when"))) for test in row.pop("tests")]
        when = clues(row.pop("when", None))
        ecosystems.append(Ecosystem(name, when=when, tests=tests, **row))
    return ecosystems
