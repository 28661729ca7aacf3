"""1,000 tasks, 32 at a time, on a model that takes 200 ms a reply. Run it with the venv's Python.

Each task runs one command in its sandbox, which changes a file, and then answers. Linux only.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness.model import ScriptedModel, call, say

TASKS = 1000
LATENCY = 0.2


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.model, self.begun = folder, ScriptedModel(), Counter()
        self.model.script(self.reply)
        (folder / "work").mkdir()
        (folder / "work" / "README.md").write_text("hello\n")
        lines = (json.dumps({"id": n, "prompt": f"number {n}"}) + "\n" for n in range(TASKS))
        (folder / "tasks.jsonl").write_text("".join(lines))

    def reply(self, handler) -> None:
        self.model.requests.clear()
        if not (has_run := handler.sent.results):
            self.begun[int(re.search(r"number (\d+)", handler.sent.last_message)[1])] += 1
        time.sleep(LATENCY)
        (say("Done.") if has_run else call("shell", command="echo more >> README.md"))(handler)

    def start(self, out: str, *flags: str) -> subprocess.Popen:
        env = {"PATH": os.environ["PATH"], "SYNAPSE_DATA_DIR": str(self.folder / "data")}
        env |= {"SYNAPSE_BASE_URL": self.model.url, "SYNAPSE_MODEL": "m"}
        env |= {"DOCKER_HOST": f"unix://{self.folder}/none"}
        command = [sys.executable, "-m", "synapse", "batch", "../tasks.jsonl", "--out", f"../{out}"]
        command += ["--jobs", "32", "--permission-mode", "auto", "-q", *flags]
        return subprocess.Popen(command, cwd=self.folder / "work", env=env)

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


def main() -> None:
    everything = list(range(TASKS))
    with tempfile.TemporaryDirectory() as folder:
        bench, start = Bench(Path(folder)), time.perf_counter()
        process = bench.start("whole.jsonl")
        early, late = (bench.wait_for(process, "whole.jsonl", count) for count in (200, 900))
        assert (process.wait(), sorted(bench.completed("whole.jsonl"))) == (0, everything)
        report = [
            f"{TASKS} tasks in {time.perf_counter() - start:.0f} s",
            f"memory after 200 tasks: {early / 1024:.0f} MiB",
            f"after 900: {late / 1024:.0f} MiB, or {late / early:.2f}x",
        ]

        bench.wait_for(process := bench.start("killed.jsonl"), "killed.jsonl", TASKS // 2)
        process.kill()
        process.wait()
        done = bench.completed("killed.jsonl")
        bench.begun.clear()
        assert (bench.start("killed.jsonl").wait(), sorted(bench.completed("killed.jsonl"))) == (
            0,
            everything,
        )
        assert bench.begun.keys().isdisjoint(done)
        report.append(f"killed after {len(done)}: none lost, and none of those run again")

        shards = {f"shard-{n}.jsonl": f"{n}/4" for n in (1, 2, 3, 4)}
        assert all(bench.start(out, "--shard", shard).wait() == 0 for out, shard in shards.items())
        parts = list(map(bench.completed, shards))
        assert sorted(key for part in parts for key in part) == everything
        report.append(
            f"four shards of {', '.join(str(len(part)) for part in parts)}: each task once"
        )
    sys.stdout.write("\n".join(report) + "\n")


if __name__ == "__main__":
    main()
