"""Four background sub-agents against one, on a model that takes a second to reply."""

import time
from functools import partial
from pathlib import Path

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, interleaved, milliseconds, row
from harness import call, calls, say


def slowly(step):
    return lambda handler: (time.sleep(1), step(handler))


def explorer(handler):
    """Reads a file, and then reports."""
    has_read = bool(handler.sent.results)
    (say("It greets.") if has_read else call("read_file", path="README.md"))(handler)


def lead(synapse: Synapse, children: int) -> None:
    part = ("delegate", {"agent": "explore", "task": "part", "background": True})
    synapse.model.script(*map(slowly, (calls(*[part] * children), say("Waiting."), say("Done."))))
    synapse.finish(synapse.start("--tool", "delegate"))
    assert len(synapse.model.requests) == 3 + 2 * children


def measure(folder: Path):
    synapse = Synapse(folder)
    (synapse.repo / "README.md").write_text("hello\n")
    synapse.model.script_for("part", slowly(explorer))
    trials = {count: partial(milliseconds, partial(lead, synapse, count)) for count in (4, 1)}
    four, one = interleaved(5, trials).values()
    yield HEAD
    yield row("Four sub-agents against one", f"{four:,.0f} ms against {one:,.0f}", four / one)
