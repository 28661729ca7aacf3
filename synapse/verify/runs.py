"""Grouping the lines of test runners into runs, and adding up those that no other run printed."""

from collections import Counter
from dataclasses import dataclass, field

from synapse.core.frozen import Frozen
from synapse.verify.runners import Line, Runner

MAX_NAMES = 1000
_MAX_DEPTH = 16
_OUTCOMES = frozenset({"total", "passed", "failed", "skipped", "expected", "errors", "no_tests"})


class Totals(Frozen):
    """The sum of some runs. `runners.toml` and `Summary` explain the counts."""

    counts: Counter[str] = field(default_factory=Counter)
    failed_names: tuple[str, ...] = ()
    first_tests: int | None = None
    """The number of tests in the first run that has one."""

    def __add__(self, other: "Totals") -> "Totals":
        names = self.failed_names
        if other.failed_names and len(names) < MAX_NAMES:
            names = tuple(dict.fromkeys(names + other.failed_names))[:MAX_NAMES]
        first_tests = other.first_tests if self.first_tests is None else self.first_tests
        return Totals(self.counts + other.counts, names, first_tests)

    def as_nested(self) -> "Totals":
        """Return what these runs add when a test of another run printed them."""
        return Totals(Counter(nested_tests=self.counts["tests"] + self.counts["nested_tests"]))


@dataclass
class _Run:
    """What one run of a runner has printed so far."""

    runner: Runner
    opened_by: str | None = None
    """The part of the line that showed the run to be under way."""
    progress: Counter[str] = field(default_factory=Counter)
    details: Counter[str] = field(default_factory=Counter)
    summary: Counter[str] = field(default_factory=Counter)
    names: dict[int, dict[str, None]] = field(default_factory=dict)
    """The failed tests, by their source."""
    inner: Totals = field(default_factory=Totals)
    """The runs that ended while this one was open."""

    def add(self, line: Line) -> None:
        if line.counts["all_passed"]:
            del self.details["failed"]
        if line.part == "progress":
            self.progress.update(line.counts)
        elif line.part == "details":
            self.details.update(line.counts)
        else:
            self.summary.update(line.counts)
        if line.failed_name:
            self._add_name(line.source, line.failed_name)

    def take_summary(self, ended: "_Run") -> None:
        self.summary = ended.summary
        self.names.update(ended.names)

    def counts(self) -> Counter[str]:
        counts = self.details.copy()
        counts.update(self.summary)
        if not _OUTCOMES & self.summary.keys():
            counts.update(self.progress)
        return counts

    def failures(self) -> int:
        counts = self.counts()
        return max(counts["failed"] + counts["errors"], counts["broken"])

    def totals(self) -> Totals:
        counts = self.counts()
        failures = self.failures()
        totals = Counter(failures=failures, expected=counts["expected"], skipped=counts["skipped"])
        when_quiet = None if self.opened_by else self.runner.when_quiet
        is_partial = when_quiet == "no count" and not counts["no_tests"]
        if is_partial or not _OUTCOMES & counts.keys():
            totals["uncounted_runs"] = 1
        else:
            tests = _tests(counts)
            totals["tests"] = tests
            if when_quiet == "count on failure" and failures:
                totals["uncertain_tests"] = tests
                totals["runs_counted_on_failure"] = 1
            else:
                totals["uncertain_tests"] = min(tests, counts["non_tests"])
                totals["counted_runs"] = 1
        names = tuple(self.names[min(self.names)]) if failures and self.names else ()
        return Totals(totals, names, totals["tests"] if totals["counted_runs"] else None)

    def _add_name(self, source: int, name: str) -> None:
        names = self.names.setdefault(source, {})
        if len(names) < MAX_NAMES:
            names[name] = None


def _tests(counts: Counter[str]) -> int:
    """Return how many tests passed or failed."""
    if "total" not in counts:
        return counts["passed"] + counts["failed"] + min(counts["unstarted"], counts["errors"])
    remainder = counts["total"] - counts["skipped"] - counts["expected"]
    return max(remainder, min(counts["passed"], counts["total"]))


class Runs:
    """The runs in one stream of output.

    A run that ends while another is open was printed by one of that run's tests. It is left out,
    unless the outer run never ends.
    """

    def __init__(self) -> None:
        self._root = _Run(Runner("", None, {}))
        self._open: list[_Run] = []
        self._unopened: dict[str, _Run] = {}
        """The details that each runner has printed outside any open run."""
        self._ended: _Run | None = None
        """The last summary, which the next lines may continue."""
        self._ended_by = ""
        self._before_last_start: tuple[_Run, Totals, _Run] | None = None
        """The last run that an `ending` closed, after its parent and the parent's sum till then."""

    def read(self, readings: list[Line]) -> None:
        """Take the readings of one line."""
        for line in readings:
            if line.part == "after" and self._ended and self._ended.runner is line.runner:
                self._ended.add(line)
                return
        for line in readings:
            if line.part != "after":
                self._read(line)

    def close(self) -> Totals:
        """Return the sum of the runs."""
        self._settle()
        while self._open:
            self._abandon()
        return self._root.inner

    def _read(self, line: Line) -> None:
        if line.part != "details" or (self._ended and self._ended.runner is line.runner):
            self._settle()
        if line.part == "start":
            self._unopened.pop(line.runner.name, None)
            self._push(_Run(line.runner), line.part)
        elif line.part == "progress":
            self._run_in_progress(line).add(line)
        elif line.part == "details":
            run = self._innermost(line.runner)
            run = run or self._unopened.setdefault(line.runner.name, _Run(line.runner))
            run.add(line)
        else:
            self._ended = _Run(line.runner)
            self._ended.add(line)
            self._ended_by = line.part

    def _run_in_progress(self, line: Line) -> _Run:
        run = self._innermost(line.runner)
        if run and not (run.progress["last_marks"] and line.counts["marks"]):
            return run
        run = self._take_unopened(line.runner)
        self._push(run, line.part)
        return run

    def _take_unopened(self, runner: Runner) -> _Run:
        return self._unopened.pop(runner.name, None) or _Run(runner)

    def _innermost(self, runner: Runner, opened_by: str | None = None) -> _Run | None:
        for run in reversed(self._open):
            if run.runner is runner and opened_by in (None, run.opened_by):
                return run
        return None

    def _parent(self) -> _Run:
        return self._open[-1] if self._open else self._root

    def _push(self, run: _Run, opened_by: str) -> None:
        if len(self._open) == _MAX_DEPTH:
            self._abandon()
        run.opened_by = opened_by
        self._open.append(run)

    def _abandon(self) -> None:
        """Close the innermost run, which has no summary."""
        run = self._open.pop()
        parent = self._parent()
        if _OUTCOMES & run.counts().keys():
            parent.inner += run.totals()
        parent.inner += run.inner

    def _settle(self) -> None:
        """Close the run that the last summary belongs to."""
        ended = self._ended
        if ended is None:
            return
        self._ended = None
        if self._ended_by == "ending":
            run = self._innermost(ended.runner, "start") or self._reopen(ended.runner)
        else:
            run = self._run_ended_by_summary(ended)
        if run:
            while self._open[-1] is not run:
                self._abandon()
            self._open.pop()
        else:
            run = self._take_unopened(ended.runner)
        run.take_summary(ended)
        parent = self._parent()
        if run.opened_by == "start":
            self._before_last_start = (parent, parent.inner, run)
        parent.inner += run.totals() + run.inner.as_nested()

    def _run_ended_by_summary(self, ended: _Run) -> _Run | None:
        run = self._innermost(ended.runner)
        if run is None or run.opened_by == "start":
            return None
        if run.progress["failing"] and not ended.failures():
            return None
        return run

    def _reopen(self, runner: Runner) -> _Run | None:
        """Open the last run again: an ending with no start shows that a test printed the first."""
        if self._before_last_start is None:
            return None
        parent, earlier, run = self._before_last_start
        if run.runner is not runner or parent is not self._parent():
            return None
        parent.inner = earlier
        self._push(run, "start")
        return run
