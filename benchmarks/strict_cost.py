"""What `--strict` adds, on 50,000 tracked files with 1 GB of ignored dependencies."""

import json
import os
import random
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, Samples, interleaved
from benchmarks.large_repository import fill
from harness import git

ROUNDS = 5
DEPENDENCIES = 100_000
DEPENDENCY_BYTES = 10_000
MOST_ADDED_MS = 3000
MOST_DISK_MB = 100
"""A tenth of the dependencies. Less than this is taken to mean no second copy."""

CHECK = "python3 -BS tests/test_calc.py"
TEST = """\
import os
import sys

sys.path.insert(0, ".")
from calc import add

assert os.path.getsize("node_modules/package0/lib0/file0.js")
assert add(2, 3) == 5
"""
FIX = "sed -i 's/a - b/a + b/' calc.py"
NEW_TEST = "echo 'assert add(1, 1) == 2' >> tests/test_calc.py"
WORK = {"no judge changed": (FIX, 2), "a judge changed": (f"{FIX}; {NEW_TEST}", 3)}
"""The model's command, and how often a strict run should run the check, the first time included."""


@dataclass(frozen=True)
class Run:
    """In milliseconds."""

    whole: float
    checks: list[float]

    @property
    def beyond_checks(self) -> float:
        return self.whole - sum(self.checks)


def install_dependencies(repo: Path) -> None:
    """Files of 10 KB, 10 to a folder and 50 to a package."""
    chance = random.Random(0)
    for number in range(DEPENDENCIES):
        folder = repo / "node_modules" / f"package{number // 50}" / f"lib{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.js").write_bytes(chance.randbytes(DEPENDENCY_BYTES))


def megabytes(folder: Path) -> float:
    """`du` complains of the files that go while it counts, and still gives a sum."""
    done = subprocess.run(["du", "-sk", folder], capture_output=True, text=True)
    return int(done.stdout.split()[0]) * 1024 / 1e6


class Bench:
    def __init__(self, folder: Path) -> None:
        self.synapse = Synapse(folder)
        self.events = folder / "events.jsonl"
        repo = self.synapse.repo
        (repo / "tests").mkdir()
        (repo / "tests" / "test_calc.py").write_text(TEST)
        (repo / "calc.py").write_text("def add(a, b):\n    return a - b\n")
        (repo / ".gitignore").write_text("node_modules/\n")
        fill(repo)
        install_dependencies(repo)
        os.sync()

    def start(self, work: str, *flags: str) -> subprocess.Popen:
        self.synapse.model.script(self.synapse.shell(work), self.synapse.answer())
        with self.events.open("wb") as events:
            return self.synapse.start("--jsonl", "--check", CHECK, *flags, stdout=events)

    def undo(self) -> None:
        """Put the bug back. Its time is set back too, or git would not trust the index."""
        names = ("calc.py", "tests/test_calc.py")
        git(self.synapse.repo, "checkout", "--", *names)
        for name in names:
            os.utime(self.synapse.repo / name, (time.time() - 10,) * 2)
        git(self.synapse.repo, "update-index", "--refresh")

    def run(self, work: str, *flags: str) -> Run:
        start = time.perf_counter()
        self.synapse.finish(self.start(work, *flags))
        whole = 1000 * (time.perf_counter() - start)
        self.undo()
        events = [json.loads(line) for line in self.events.read_text().splitlines()]
        assert events[-1]["verified"] is (True if "--strict" in flags else None)
        checks = [each["duration_ms"] for each in events if each["type"] == "check.finished"]
        return Run(whole, checks)

    def peak_disk(self, work: str, *flags: str) -> float:
        """The most that a run adds to the data directory. A slow check keeps each copy in view."""
        before = megabytes(self.synapse.data)
        peak = before
        process = self.start(work, "--check", "sleep 2", *flags)
        while process.poll() is None:
            peak = max(peak, megabytes(self.synapse.data))
            time.sleep(0.2)
        self.synapse.finish(process)
        self.undo()
        return peak - before


def target(words: str, is_met: bool) -> str:
    return f"{words}: {'met' if is_met else '**missed**'}"


def time_row(title: str, strict: Samples, plain: Samples, has_target: bool) -> tuple[str, ...]:
    added = median((strict - plain).values)
    figures = f"adds {added:,.0f} ms: {strict:,.0f} against {plain:,.0f}"
    verdict = target(f"adds at most {MOST_ADDED_MS:,} ms", added <= MOST_ADDED_MS)
    return title, figures, f"{strict / plain:.2f}x", verdict if has_target else "none"


def time_rows(bench: Bench, method: str, case: str, rounds: int, *, has_target: bool):
    work, wanted = WORK[case]
    title = f"{method}, {case}"
    pair = {"plain": partial(bench.run, work), "strict": partial(bench.run, work, "--strict")}
    runs = interleaved(rounds, pair, warm=rounds > 1)
    both = (runs["strict"], runs["plain"])
    beyond = [each.of(lambda run: run.beyond_checks) for each in both]
    yield time_row(f"{title}: time beyond the checks", *beyond, has_target)
    strict, plain = (max(len(run.checks) for run in each.values) for each in both)
    verdict = target(str(wanted), strict == wanted)
    yield f"{title}: runs of the check", f"{strict} against {plain}", "", verdict


def disk_row(bench: Bench) -> tuple[str, ...]:
    work, _ = WORK["a judge changed"]
    strict = bench.peak_disk(work, "--strict")
    figures = f"{strict:,.1f} MB against {bench.peak_disk(work):,.1f}"
    verdict = target(f"at most {MOST_DISK_MB} MB", strict <= MOST_DISK_MB)
    return "Overlay: peak extra disk use", figures, "", verdict


def measure(folder: Path):
    bench = Bench(folder)
    yield HEAD
    for case in WORK:
        yield from time_rows(bench, "Overlay", case, ROUNDS, has_target=True)
    yield disk_row(bench)
    bench.synapse.env["SYNAPSE_NO_OVERLAY"] = "1"
    yield from time_rows(bench, "Full copy", "no judge changed", 1, has_target=False)
