"""Four background sub-agents against one, on a model that takes a second to reply.

Run it with the venv's Python.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness.model import ScriptedModel, call, calls, say

LATENCY = 1.0
ROUNDS = 7


def slowly(step):
    return lambda handler: (time.sleep(LATENCY), step(handler))


def explorer(handler):
    """Reads a file, and then reports."""
    has_read = bool(handler.sent.results)
    (say("It greets.") if has_read else call("read_file", path="README.md"))(handler)


def seconds(folder: Path, model: ScriptedModel, children: int) -> float:
    part = ("delegate", {"agent": "explore", "task": "part", "background": True})
    model.script(*map(slowly, (calls(*[part] * children), say("Waiting."), say("Done."))))
    model.script_for("part", slowly(explorer))
    env = {"PATH": os.environ["PATH"], "SYNAPSE_DATA_DIR": str(folder / "data")}
    env |= {
        "SYNAPSE_BASE_URL": model.url,
        "SYNAPSE_MODEL": "m",
        "DOCKER_HOST": f"unix://{folder}/no",
    }
    flags = ["--tool", "delegate", "--permission-mode", "auto", "--no-stdin", "--json", "-q"]
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-m", "synapse", "exec", "lead", *flags], cwd=folder / "work", env=env
    )
    took = time.perf_counter() - start
    assert json.loads(printed)["turns"] == 3 + 2 * children
    return took


def main() -> None:
    model = ScriptedModel()
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "work").mkdir()
        (Path(name) / "work" / "README.md").write_text("hello\n")
        rounds = [[seconds(Path(name), model, n) for n in (1, 4)] for _ in range(ROUNDS)]
    one, four = map(statistics.median, zip(*rounds, strict=True))
    sys.stdout.write(f"one child {one:.2f} s; four children {four:.2f} s; {four / one:.2f}x\n")


if __name__ == "__main__":
    main()
