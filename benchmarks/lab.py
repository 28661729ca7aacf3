"""Ways to measure. A machine's speed drifts, so only figures from the same round are compared."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

HEAD = ("Measure", "Figures", "Ratio", "Target")


@dataclass(frozen=True)
class Samples:
    """One value for each round."""

    values: Sequence[Any]

    def of(self, pick: Callable[[Any], float]) -> "Samples":
        return Samples([pick(value) for value in self.values])

    def __format__(self, form: str) -> str:
        return format(median(self.values), form)

    def __truediv__(self, other: "Samples") -> float:
        return median(a / b for a, b in zip(self.values, other.values, strict=True))

    def __sub__(self, other: "Samples") -> "Samples":
        return Samples([a - b for a, b in zip(self.values, other.values, strict=True)])


def interleaved(
    rounds: int, trials: Mapping[Hashable, Callable[[], Any]], *, warm: bool = True
) -> dict[Any, Samples]:
    """Each round makes every trial once, and starts with another. A first is thrown away."""
    names, values = list(trials), {name: [] for name in trials}
    for number in range(warm + rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            values[name].append(trials[name]())
    return {name: Samples(found[warm:]) for name, found in values.items()}


def row(measure: str, figures: str, ratio: float, most: float | None = None) -> tuple[str, ...]:
    target = f"at most {most:g}x: {'met' if ratio <= most else '**missed**'}" if most else "none"
    return measure, figures, f"{ratio:.2f}x", target


def growth(title: str, times: Sequence[Samples], factor: int) -> tuple[str, ...]:
    """From times for no work, some, and `factor` times that. Linear is 1; quadratic, `factor`."""
    nothing, small, large = times
    some, more = (median((each - nothing).values) for each in (small, large))
    return row(title, f"adds {more:,.0f} ms against {some:,.0f}", more / factor / some, 1.5)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """As Markdown, each row as soon as it is known. The first is the head."""
    for number, cells in enumerate(rows):
        rule = "" if number else "|---" * len(cells) + "|\n"
        sys.stdout.write(f"| {' | '.join(cells)} |\n{rule}")
        sys.stdout.flush()


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


class Memory(NamedTuple):
    """Peak resident memory, in MiB."""

    largest: float
    together: float


def watch_memory(process: subprocess.Popen, pause: float = 0.001) -> Memory:
    """Until it ends. `wait4` would not do: it counts the memory of the process that forked."""
    largest = together = 0
    while process.poll() is None:
        # By command line, since a child shows its parent's memory until it runs its own program.
        sizes = dict(_family(process.pid))
        largest = max([largest, *(peak for peak, _ in sizes.values())])
        together = max(together, sum(now for _, now in sizes.values()))
        time.sleep(pause)
    return Memory(largest / 1024, together / 1024)


def _family(pid: int | str) -> Iterator[tuple[bytes, tuple[int, ...]]]:
    with suppress(OSError):
        folder = Path(f"/proc/{pid}")
        command, status = (folder / "cmdline").read_bytes(), (folder / "status").read_text()
        if sizes := re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", status):
            yield command, tuple(map(int, sizes))
        for thread in folder.glob("task/*"):
            for child in (thread / "children").read_text().split():
                yield from _family(child)


def hardware(python: Path) -> str:
    def version(program: str | Path) -> str:
        return subprocess.check_output([program, "--version"], text=True).strip()

    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores ({cpu[1] if cpu else platform.machine()}), {memory:.0f} GiB, "
        f"Linux {platform.release()}, {version(python)}, "
        f"Node {version('node')}, {version('git')}, {version('bwrap')}"
    )
