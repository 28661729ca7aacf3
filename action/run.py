"""The action's second step: inputs from the environment, and the result into the step's outputs."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

LONGEST_ANSWER = 20_000
"""So that it fits in one environment variable, and in a comment."""


def lines_of(name: str) -> list[str]:
    return [line.strip() for line in os.environ[name].split("\n") if line.strip()]


folder = Path(tempfile.mkdtemp(prefix="synapse-", dir=os.environ["RUNNER_TEMP"]))
patch, result_file = folder / "changes.patch", folder / "result.json"
patch.touch()
flags = [f"--permission-mode={os.environ['INPUT_MODE']}", f"--patch={patch}", "--json"]
flags += [*(f"--check={check}" for check in lines_of("INPUT_CHECKS")), *lines_of("INPUT_ARGS")]
command = [Path(sys.executable).with_name("synapse"), "exec", *flags]
ran = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
for number in (signal.SIGINT, signal.SIGTERM):  # A cancelled job still gets its patch.
    signal.signal(number, lambda number, _: ran.send_signal(number))
printed = ran.communicate(os.fsencode(os.environ["INPUT_PROMPT"]))[0]
result_file.write_bytes(printed)
result = json.loads(printed)
answer = result["answer"][:LONGEST_ANSWER].replace("\0", "")
if result["output"] is not None:  # Half of it would be no JSON.
    answer = json.dumps(result["output"], ensure_ascii=False)
outputs = {
    "status": result["status"],
    "exit-code": ran.returncode,
    "answer": answer,
    "patch": patch,
    "result": result_file,
}
with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8", errors="replace") as file:
    for name, value in outputs.items():
        end = secrets.token_hex(16)  # The model cannot guess it, and so cannot set an output.
        file.write(f"{name}<<{end}\n{value}\n{end}\n")
sys.exit(0 if os.environ["INPUT_FAIL"].lower() == "false" else ran.returncode)
