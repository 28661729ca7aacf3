"""The lines that test runners print, as data from `runners.toml`, which explains the terms."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from synapse.core.frozen import Frozen

_PARTS = ("start", "progress", "details", "ending", "summary", "after")
_GROUP_NAME = re.compile(r"\(\?P<\w+>")
_LIST_SEPARATOR = re.compile(r"[,;|(]")
_NUMBER = re.compile(r"\d+")
_MAX_DIGITS = 12


class Runner(Frozen):
    """One row of the table."""

    name: str
    when_quiet: str | None
    labels: Mapping[str, str]
    """The count that each of the runner's words and marks stands for."""


class Line(Frozen):
    """What one line of output says, if `runner` printed it."""

    runner: Runner
    part: str
    counts: Counter[str]
    failed_name: str | None
    source: int
    """Lines with the same source name failed tests in the same way. A lower one is preferred."""


class Rule(Frozen):
    """One pattern of a row."""

    runner: Runner
    part: str
    pattern: re.Pattern[str]
    previous: re.Pattern[str] | None
    source: int

    def read(self, text: str, previous: str) -> Line | None:
        """Return what a line says, or None if it does not match."""
        match = self.pattern.fullmatch(text)
        if not match:
            return None
        groups = match.groupdict()
        if self.previous:
            earlier = self.previous.fullmatch(previous)
            if not earlier:
                return None
            groups.update(earlier.groupdict())
        name = groups.pop("name", None)
        counts: Counter[str] = Counter()
        for group, value in groups.items():
            if value is not None:
                counts.update(_count(group, value, self.runner.labels))
        return Line(self.runner, self.part, counts, name, self.source)


class Table(Frozen):
    """The whole table, compiled."""

    rules: Sequence[Rule]
    any_rule: re.Pattern[str]
    """Matches what any rule does, so that most lines are dismissed with one call."""
    prefix: re.Pattern[str]
    bare_names: Sequence[re.Pattern[str]]
    listed: Sequence[re.Pattern[str]]
    commands: Sequence[str]

    def read(self, text: str, previous: str) -> list[Line]:
        """Return each reading of a line: at most one for each part of each runner."""
        if not self.any_rule.fullmatch(text):
            return []
        lines: dict[tuple[str, str], Line] = {}
        for rule in self.rules:
            if line := rule.read(text, previous):
                lines.setdefault((rule.runner.name, rule.part), line)
        return list(lines.values())


@cache
def load_table() -> Table:
    """Read and compile `runners.toml`."""
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    rows = document["runners"]
    rules = [rule for name, row in rows.items() for rule in _rules(name, row)]
    any_rule = "|".join(_GROUP_NAME.sub("(?:", rule.pattern.pattern) for rule in rules)
    prefix = "|".join(document["prefixes"])
    bare_names = [re.compile(text) for row in rows.values() for text in row.get("bare_names", ())]
    listed = [re.compile(row["listed"]) for row in rows.values() if "listed" in row]
    commands = [command for row in rows.values() for command in row.get("commands", ())]
    return Table(rules, re.compile(any_rule), re.compile(prefix), bare_names, listed, commands)


def _rules(name: str, row: Mapping[str, Any]) -> Iterator[Rule]:
    labels = {label: count for count, words in row.get("labels", {}).items() for label in words}
    runner = Runner(name, row.get("when_quiet"), labels)
    for part in _PARTS:
        for index, text in enumerate(row.get(part, ())):
            earlier, _, last = text.rpartition(r"\n")
            previous = re.compile(earlier) if earlier else None
            # The patterns after a summary each find some of the names, so they are one source.
            source = len(_PARTS) if part == "after" else index
            yield Rule(runner, part, re.compile(last), previous, source)


def _count(group: str, text: str, labels: Mapping[str, str]) -> Counter[str]:
    if group == "counts":
        return _count_list(text, labels)
    if group == "marks":
        counts = Counter(labels[mark] for mark in text if mark in labels)
        counts["marks"] = len(text)
        return counts
    if text.isdecimal():
        return Counter({group: int(text[:_MAX_DIGITS])})
    return Counter({group: 1})


def _count_list(text: str, labels: Mapping[str, str]) -> Counter[str]:
    """Read a list such as "1 failed, 2 passed" or "failures=1, skipped=2"."""
    counts = Counter(passed=0)
    for item in _LIST_SEPARATOR.split(text):
        number = _NUMBER.search(item)
        label = _NUMBER.sub("", item).strip(" :=")
        if number and label in labels:
            counts[labels[label]] += int(number[0][:_MAX_DIGITS])
    return counts
