"""Reading a Makefile or a justfile far enough to know the commands of a target."""

import re
from collections.abc import Iterator, Sequence

from synapse.verify.judges.shell import UNKNOWN

_ASSIGNMENT = re.compile(r"(?:export |override )?([\w.-]+)[ \t]*([:?+]{0,2})=(.*)")
_INCLUDE = re.compile(r"(?:-?include|sinclude|import\??) (.*)")
_RULE = re.compile(r"([^:=#]+)::?([^;#]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$\$|\$\(([^()$]*)\)|\$\{([^{}$]*)\}|\{\{([^{}]*)\}\}")
_MAX_EXPANSIONS = 4
_MAX_LINE = 20_000


class Makefile:
    """The rules and variables of one or more files. Conditions and functions are not evaluated."""

    def __init__(self) -> None:
        self._variables = {"MAKE": "make", "CURDIR": ".", "PWD": "."}
        self._rules: dict[str, list[tuple[list[str], list[str]]]] = {}
        """The prerequisites and the recipe of each rule, by target."""
        self._room = 1_000_000
        """How many more characters variables may expand to."""

    def read(self, text: str) -> list[str]:
        """Add a file's rules and variables, and return the names of the files that it includes."""
        included = []
        recipe: list[str] | None = None
        for whole_line in text.replace("\\\n", " ").split("\n"):
            line = whole_line[:_MAX_LINE]
            if line.startswith(("\t", " ")) and recipe is not None:
                recipe.append(line.strip())
            elif assignment := _ASSIGNMENT.match(line.strip()):
                self._assign(*assignment.groups())
                recipe = None
            elif include := _INCLUDE.match(line.strip()):
                included += [name.strip("'\"") for name in self._expand(include[1]).split()]
            elif rule := _RULE.match(line):
                recipe = [rule[3].strip()] if rule[3] else []
                prerequisites = self._expand(rule[2]).split()
                for target in self._expand(rule[1]).split():
                    self._rules.setdefault(target.lstrip("@"), []).append((prerequisites, recipe))
        return included

    def commands(self, targets: Sequence[str]) -> Iterator[tuple[str, bool]]:
        """Yield each line that making `targets` runs, and whether it is run for its exit status.

        A line that starts with `-` is not, and neither is one that builds a file.
        """
        pending = list(targets or self._default_target())
        seen_targets = set()
        seen_recipes = set()
        while pending:
            target = pending.pop()
            if target in seen_targets:
                continue
            seen_targets.add(target)
            builds_file = "." in target or "/" in target
            for prerequisites, recipe in self._rules.get(target, ()):
                if id(recipe) in seen_recipes:
                    continue
                seen_recipes.add(id(recipe))
                pending += prerequisites
                for line in recipe:
                    command = line.lstrip("@+- ")
                    is_ignored = "-" in line.removesuffix(command)
                    yield self._expand(command).replace("$$", "$"), not (is_ignored or builds_file)

    def _default_target(self) -> list[str]:
        ordinary = [target for target in self._rules if not target.startswith((".", "%"))]
        return self._variables.get(".DEFAULT_GOAL", "").split() or ordinary[:1]

    def _assign(self, name: str, operator: str, value: str) -> None:
        value = value.partition("#")[0].strip()
        if operator == "+":
            value = f"{self._variables.get(name, '')} {value}"
        if operator != "?" or name not in self._variables:
            self._variables[name] = value[:_MAX_LINE]

    def _expand(self, text: str) -> str:
        for _ in range(_MAX_EXPANSIONS):
            text = _REFERENCE.sub(self._value, text)
        return text

    def _value(self, reference: re.Match[str]) -> str:
        if reference.lastindex is None:
            return reference[0]
        name = reference[reference.lastindex].strip()
        value = self._variables.get(name, UNKNOWN)
        self._room -= len(value)
        return value if self._room > 0 else UNKNOWN
