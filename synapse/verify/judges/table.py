"""The rows of `judges.toml`: what is known of each toolchain."""

import fnmatch
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import field
from functools import cache
from importlib import resources
from typing import Any

import bracex

from synapse.core.frozen import Frozen

Strings = tuple[str, ...]


class Interpreter(Frozen):
    """A program that runs the script named by its first argument. The lists hold its options."""

    commands: Strings
    is_shell: bool = False
    is_python: bool = False
    inline: Strings = ()
    """These take the code itself, so there is no script."""
    read_only: Strings = ()
    """With these the script is only parsed."""
    values: Strings = ()
    """These take a value."""
    loads: Strings = ()
    """These take a file that runs before the script."""
    test_options: Strings = ()
    """With these the arguments are tests."""
    suffixes: Strings = ()
    """Endings that a script's name may leave out."""


class Part(Frozen):
    """The part of a file that judges."""

    format: str
    keys: Strings
    """What selects the part. Each format's module says how."""
    in_tests: bool = False
    """Whether only this part judges even in a folder of tests."""


class Ecosystem(Frozen):
    """One toolchain. A pattern of a file matches the end of its path, by whole names."""

    manifests: Strings = ()
    """Files that mark the top folder of a project."""
    test_folders: Strings = ()
    """Folders, at any depth, in which everything belongs to the tests."""
    source_folders: Strings = ()
    """Folders in which nothing does, whatever its name."""
    tests: Strings = ()
    likely_tests: Strings = ()
    """Tests, unless the file was there before with no test in it, like a `hit-test.js`."""
    top_tests: Strings = ()
    """Paths that are tests only from the top of a project. Here `*` also matches a slash."""
    declared_sources: Strings = ()
    """Paths, matched likewise, that the source has to declare, and cannot be built without."""
    inline_test_files: Strings = ()
    """Source files that may end with their tests. They are no judges, but can prove a fix."""
    inline_tests_start: str = ""
    """A regular expression for where those tests begin."""
    free_layout: Strings = ()
    """Code that is written like C, so that spaces and line breaks do not change its meaning."""
    configs: Strings = ()
    parts: Mapping[str, Part] = field(default_factory=dict)
    loading_keys: Strings = ()
    """Settings in `configs` or `parts` that name files for the runner to load."""
    extending_keys: Strings = ()
    """Settings in them that name a file of more settings."""
    stub_checkers: Strings = ()
    """Type checkers that read a `.pyi` file in place of the `.py` file beside it."""
    modules: Strings = ()
    """Python modules that a new file could shadow."""
    interpreters: tuple[Interpreter, ...] = ()
    wrappers: Strings = ()
    """Commands that run the command that follows their options."""
    wrapper_values: Strings = ()
    """Their options that take a value."""
    folder_options: Strings = ()
    """Their options that take the folder to run in."""
    runners: Strings = ()
    """Programs whose arguments are tests."""
    runner_values: Strings = ()
    """Their options that take a value."""
    source_options: Strings = ()
    """Their options with which the arguments may be source instead."""
    tools: Strings = ()
    config_options: Strings = ()
    """Options of the `tools` that take a file of settings or a plugin."""
    script_runners: Strings = ()
    """Programs that run the scripts in `package.json`."""
    task_files: Mapping[str, Strings] = field(default_factory=dict)
    """The files that each program takes its tasks from. They judge only if it is run."""
    makefiles: Mapping[str, Strings] = field(default_factory=dict)
    """The same for files that are written like a Makefile, in the order that they are tried."""


@cache
def ecosystems() -> tuple[Ecosystem, ...]:
    """Return every row of the table."""
    text = resources.files(__package__).joinpath("judges.toml").read_text("utf-8")
    return tuple(_ecosystem(row) for row in tomllib.loads(text).values())


@cache
def column(key: str) -> Strings:
    """Return the strings that all rows list under `key`."""
    return tuple(value for row in ecosystems() for value in getattr(row, key))


@cache
def parts() -> dict[str, Part]:
    """Return the judging part for each pattern of a file's name, joined over all rows."""
    joined: dict[str, Part] = {}
    for row in ecosystems():
        for pattern, part in row.parts.items():
            earlier = joined[pattern].keys if pattern in joined else ()
            joined[pattern] = Part(part.format, earlier + part.keys, part.in_tests)
    return joined


def matches(text: str, patterns: Strings) -> bool:
    """Say whether one of the glob patterns matches all of `text`."""
    return _compiled(patterns).match(text) is not None


def expand_braces(patterns: Iterable[str]) -> Strings:
    """Return every alternative of the patterns."""
    return tuple(text for pattern in patterns for text in bracex.expand(pattern))


@cache
def _compiled(patterns: Strings) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def _ecosystem(row: dict[str, Any]) -> Ecosystem:
    interpreters = tuple(Interpreter(**_expanded(each)) for each in row.pop("interpreters", ()))
    row_parts = {
        name: Part(**_expanded(part))
        for pattern, part in row.pop("parts", {}).items()
        for name in expand_braces([pattern])
    }
    return Ecosystem(interpreters=interpreters, parts=row_parts, **_expanded(row))


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return expand_braces(value)
    return value
