"""Ten times the output or input. Flat is taken to mean at most 1.2x, and linear at most 12x."""

import subprocess
from functools import partial
from pathlib import Path
from time import perf_counter

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, interleaved, row, watch_memory

LINE = "a line of a build log, much like the one before it"
MB = 10**6


def watched(synapse: Synapse, **options) -> tuple[float, float]:
    """Seconds, and MiB."""
    start = perf_counter()
    peak = watch_memory(process := synapse.start("--ephemeral", **options), 0.005)
    synapse.finish(process)
    return perf_counter() - start, peak.largest


def output(synapse: Synapse, size: int) -> tuple[float, float]:
    synapse.model.script(synapse.shell(f"yes {LINE} | head -c {size}; echo END"), synapse.answer())
    found = watched(synapse)
    assert "END" in synapse.model.results[0]
    return found


def stdin(synapse: Synapse, size: int) -> tuple[float, float]:
    synapse.model.script(synapse.answer())
    producer = ["sh", "-c", f"yes {LINE} | head -c {size}; echo END"]
    with subprocess.Popen(producer, stdout=subprocess.PIPE) as process:
        found = watched(synapse, stdin=process.stdout)
    assert "END" in synapse.model.requests[0].last_message
    return found


def measure(folder: Path):
    synapse = Synapse(folder)
    yield HEAD
    for title, trial, size in (
        ("1 GB of tool output against 100 MB", output, 1000 * MB),
        ("50 MB of stdin against 5 MB", stdin, 50 * MB),
    ):
        found = interleaved(3, {n: partial(trial, synapse, n) for n in (size, size // 10)})
        large, small = (each.of(lambda pair: pair[0]) for each in found.values())
        yield row(f"{title}: time", f"{large:.2f} s against {small:.2f}", large / small, 12)
        large, small = (each.of(lambda pair: pair[1]) for each in found.values())
        yield row(f"{title}: memory", f"{large:.0f} MiB against {small:.0f}", large / small, 1.2)
