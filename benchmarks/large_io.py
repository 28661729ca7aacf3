"""Much output from a tool, and much input on stdin."""

import shutil
import subprocess
from functools import partial
from operator import itemgetter
from pathlib import Path
from time import perf_counter

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, growth, interleaved, row, watch_memory

LINE = "a line of a build log, much like the one before it"
MB = 10**6


def watched(synapse: Synapse, **options) -> tuple[float, float]:
    """Milliseconds, and MiB."""
    start = perf_counter()
    peak = watch_memory(process := synapse.start(**options), 0.005)
    synapse.finish(process)
    took = 1000 * (perf_counter() - start)
    shutil.rmtree(synapse.data / "runs")  # The saved text, which would fill the disk.
    return took, peak.largest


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
    for title, trial, size, rounds in (
        ("1 GB of tool output against 200 MB", output, 1000 * MB, 5),
        ("50 MB of stdin against 10 MB", stdin, 50 * MB, 21),
    ):
        trials = {n: partial(trial, synapse, n) for n in (0, size // 5, size)}
        found = interleaved(rounds, trials).values()
        yield growth(f"{title}: time for a byte", [each.of(itemgetter(0)) for each in found], 5)
        _, small, large = (each.of(itemgetter(1)) for each in found)
        yield row(f"{title}: memory", f"{large:.0f} MiB against {small:.0f}", large / small, 1.2)
