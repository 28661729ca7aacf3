"""Reading a command's words: its program, its options and its other arguments."""

import posixpath
import re
from collections.abc import Sequence

from synapse.core.frozen import Frozen


class Arguments(Frozen):
    """The words after a program's name."""

    options: list[tuple[str, str]]
    """Each option with its value, which is empty if it has none."""
    operands: list[str]

    def has(self, names: Sequence[str]) -> bool:
        """Say whether one of these options is given."""
        return any(name in names for name, _ in self.options)

    def values(self, names: Sequence[str]) -> list[str]:
        """Return the values of these options."""
        return [value for name, value in self.options if name in names and value]


def program_name(word: str) -> str:
    """Return a program's name without its folder or version: `python` for `bin/python3.12`."""
    name = posixpath.basename(word)
    versioned = re.fullmatch(r"(python|pypy|pip|ruby|php|perl)[\d.]+", name)
    return versioned[1] if versioned else name


def after_prefix(words: Sequence[str], commands: Sequence[str]) -> list[str] | None:
    """Return the words that follow one of `commands`, such as `uv run`, or None if none fits."""
    start = [program_name(words[0]), *words[1:3]]
    for command in commands:
        prefix = command.split()
        if start[: len(prefix)] == prefix:
            return list(words[len(prefix) :])
    return None


def read_arguments(
    words: Sequence[str], with_values: Sequence[str], *, stop: bool = False, last: str = ""
) -> Arguments:
    """Separate options from operands. `with_values` lists the options that take a value.

    With `stop`, the options end at the first operand. They always end after the option `last`.
    """
    options: list[tuple[str, str]] = []
    operands = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            break
        if word.startswith("-") and word != "-":
            options += _options(word, with_values)
            name, value = options[-1]
            if name in with_values and not value and "=" not in word:
                options[-1] = (name, next(remaining, ""))
            if name == last:
                break
        else:
            operands.append(word)
            if stop:
                break
    return Arguments(options, [*operands, *remaining])


def _options(word: str, with_values: Sequence[str]) -> list[tuple[str, str]]:
    """Split `--name=value`, or a run of short options such as `-Bmpytest`."""
    if word.startswith("--"):
        name, _, value = word.partition("=")
        return [(name, value)]
    options: list[tuple[str, str]] = []
    for index, letter in enumerate(word[1:], start=2):
        if f"-{letter}" in with_values:
            return [*options, (f"-{letter}", word[index:])]
        options.append((f"-{letter}", ""))
    return options
