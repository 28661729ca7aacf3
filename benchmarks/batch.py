"""1,000 tasks, 32 at a time, on a model that takes 200 ms a reply.

Each task runs one command in its sandbox, which changes a file, and then answers.
"""

import json
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.agents import Synapse
from harness import call, say

TASKS = 1000
LATENCY = 0.2


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.synapse, self.begun = folder, Synapse(folder), Counter()
        self.synapse.model.script(self.reply)
        (self.synapse.repo / "README.md").write_text("hello\n")
        lines = (json.dumps({"id": n, "prompt": f"number {n}"}) + "\n" for n in range(TASKS))
        (folder / "tasks.jsonl").write_text("".join(lines))

    def reply(self, handler) -> None:
        self.synapse.model.requests.clear()
        if not (has_run := handler.sent.results):
            self.begun[int(re.search(r"number (\d+)", handler.sent.last_message)[1])] += 1
        time.sleep(LATENCY)
        (say("Done.") if has_run else call("shell", command="echo more >> README.md"))(handler)

    def start(self, out: str, *flags: str) -> subprocess.Popen:
        command = [self.synapse.program, "batch", "../tasks.jsonl", "--out", f"../{out}"]
        command += ["--jobs", "32", "--permission-mode", "auto", "-q", *flags]
        return subprocess.Popen(command, cwd=self.synapse.repo, env=self.synapse.env)

    def completed(self, out: str) -> list[int]:
        path = self.folder / out
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [each["id"] for each in map(json.loads, lines) if each["status"] == "completed"]

    def wait_for(self, process: subprocess.Popen, out: str, count: int) -> int:
        """The process's resident memory then, in KiB."""
        while len(self.completed(out)) < count:
            assert process.poll() is None
            time.sleep(0.25)
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def measure(folder: Path):
    bench, everything, start = Bench(folder), list(range(TASKS)), time.perf_counter()
    process = bench.start("whole.jsonl")
    early, late = (bench.wait_for(process, "whole.jsonl", count) for count in (200, 900))
    assert (process.wait(), sorted(bench.completed("whole.jsonl"))) == (0, everything)
    yield "Measure", "Result"
    yield "The whole batch", f"{time.perf_counter() - start:.0f} s"
    yield "Memory after 900 tasks, and after 200", f"{late / 1024:.0f} MiB, {early / 1024:.0f} MiB"

    bench.wait_for(process := bench.start("killed.jsonl"), "killed.jsonl", TASKS // 2)
    process.kill()
    process.wait()
    done = bench.completed("killed.jsonl")
    bench.begun.clear()
    assert bench.start("killed.jsonl").wait() == 0
    assert sorted(bench.completed("killed.jsonl")) == everything
    assert bench.begun.keys().isdisjoint(done)
    yield "Killed half way, and started again", "No task lost, and no finished one run again"

    shards = {f"shard-{n}.jsonl": f"{n}/4" for n in (1, 2, 3, 4)}
    assert all(bench.start(out, "--shard", shard).wait() == 0 for out, shard in shards.items())
    assert sorted(key for out in shards for key in bench.completed(out)) == everything
    yield "Four shards", "Each task once"
