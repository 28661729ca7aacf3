"""Following the shell's variables and `cd`, to give each command's words and where it runs."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from synapse.verify.judges import shell
from synapse.verify.judges.exit_status import status_is_used
from synapse.verify.judges.places import Place, locate, through_links
from synapse.verify.tree import Tree

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)

_VARIABLE = re.compile(r"\$(?:(\w+|[@*])|\{(\w+)(?::?[-=]([^{}]*)|([^\w{}][^{}]*))?\})")
_DECLARATIONS = frozenset({"export", "local", "readonly", "declare"})
_MAX_VARIABLES = 200
_MAX_VALUE = 1000
_MAX_WORDS = 500
_MAX_LOOP_VALUES = 50


class Expansion:
    """Goes through one piece of shell code. Conditions are not evaluated: every branch counts."""

    def __init__(self, tree: Tree, changed: Sequence[str], place: Place) -> None:
        """Take the `changed` names to match globs against, since a tree cannot be listed."""
        self._tree = tree
        self._changed = changed
        self._place = place
        self._outer: list[Place] = []
        self._loops: dict[str, list[str]] = {}

    def commands(self, text: str, *, errexit: bool) -> Iterator[tuple[list[str], str, Place]]:
        """Yield the words of each command, the file on its standard input, and its place.

        A command that only steers the shell has no words.
        """
        commands = shell.parse(text)
        is_check = not self._place.script
        statuses = status_is_used(commands, errexit=errexit)
        for command, is_used in zip(commands, statuses, strict=True):
            for variables in self._loop_values(command):
                words = _expanded(command.words, self._place.variables | variables)
                if words and self._changes_place(words):
                    words = []
                is_needed = is_check or is_used or command.program in (".", "source")
                is_judging = self._place.is_judging and is_needed
                yield words, command.stdin, replace(self._place, is_judging=is_judging)

    def _loop_values(self, command: shell.Command) -> list[dict[str, str]]:
        """Return each value of the first loop variable that `command` uses."""
        for variable in _VARIABLE.finditer(" ".join(command.words)):
            name = variable[1] or variable[2]
            if self._loops.get(name):
                return [{name: value} for value in self._loops[name]]
        return [{}]

    def _changes_place(self, words: list[str]) -> bool:
        """Apply a command that changes the folder or the variables, and say whether it is one."""
        program = words[0]
        if program in ("(", "pushd"):
            self._outer.append(self._place)
        if program in (")", "popd") and self._outer:
            self._place = self._outer.pop()
        elif program in ("cd", "pushd"):
            self._place = moved(self._tree, self._place, words[-1])
        elif program == "for" and words[2:3] == ["in"]:
            values = [value for word in words[3:_MAX_LOOP_VALUES] for value in self._globbed(word)]
            self._loops[words[1]] = values[:_MAX_LOOP_VALUES]
        elif program in _DECLARATIONS or all(map(ASSIGNMENT.match, words)):
            self._place = with_variables(self._place, words)
        else:
            return program in shell.OPENERS or program in shell.CLOSERS
        return True

    def _globbed(self, word: str) -> list[str]:
        pattern = locate(self._tree, word, self._place)
        if pattern is None or "*" not in word:
            return [word]
        folder = self._place.folder or ""
        to_root = "../" * (folder.count("/") + 1) if folder else "./"
        names = fnmatch.filter(self._changed, pattern)
        return [to_root + name for name in names if name.count("/") == pattern.count("/")]


def moved(tree: Tree, place: Place, word: str) -> Place:
    """Return `place` after `cd word`."""
    folder = None if word == "-" else locate(tree, word, place)
    if folder:
        folder = through_links(tree, folder)[-1]
    return replace(place, folder=folder)


def with_variables(place: Place, words: Sequence[str]) -> Place:
    """Return `place` with the assignments among `words` made."""
    variables = dict(place.variables)
    for word in words:
        assignment = ASSIGNMENT.match(word)
        if assignment and len(variables) < _MAX_VARIABLES:
            variables[assignment[1]] = assignment[2][:_MAX_VALUE]
    return replace(place, variables=variables)


def _expanded(words: Sequence[str], variables: dict[str, str]) -> list[str]:
    def value(variable: re.Match[str]) -> str:
        name = variable[1] or variable[2]
        if variable[4]:
            return shell.UNKNOWN
        default = "." if name == "PWD" else variable[3] or shell.UNKNOWN
        return variables.get(name, default)

    expanded: list[str] = []
    for word in words:
        text = _VARIABLE.sub(value, word, count=8)
        # Quotes are gone by now. A lone variable that holds options is mostly meant to be split.
        is_command = _VARIABLE.fullmatch(word) and (" -" in text or not expanded)
        expanded += text.split() if is_command else [text]
        if len(expanded) > _MAX_WORDS:
            break
    return expanded
