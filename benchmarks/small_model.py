"""Ten simple tasks for SmolLM2-1.7B-Instruct on llama.cpp, with the release and this checkout.

It is not one of the default benchmarks, since it downloads a model (3.4 GB). With `uv`,
`llama-server` and `llama-quantize` on PATH:

    PYTHONPATH=tests python -m benchmarks.small_model [--only VERSION] [--cache DIR]

Each run's files and events stay in the cache. The report has the latest results of both versions.
"""

import argparse
import fcntl
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.agents import TOOLS
from benchmarks.lab import print_table, write
from benchmarks.simple_tasks import FILES, TASKS, Task, Work
from harness import CHECKOUT, KEY, git
from live import llama_server

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QUANTIZATION = "Q8_0"
TEMPLATE = Path(__file__).with_suffix(".jinja")
RELEASE = "b63e9ae"
VERSIONS = ("released", "checkout")

CONTEXT = 8192
OUTPUT_TOKENS = 200
TURNS = 6
SERVER_FLAGS = f"-c {CONTEXT} -n {OUTPUT_TOKENS} --seed 1 --cache-ram 0"
IDLE_SECONDS = 24 * 3600
"""How long Synapse waits for a token. A busy machine must not change a result."""

GIT_CONFIG = "[user]\nname = Test\nemail = test@example.invalid\n"
FIRST_COMMIT_DATE = "2025-01-01T00:00:00Z"


@dataclass(frozen=True)
class Outcome:
    task: str
    is_done: bool
    exit_code: int
    turns: int
    calls: int
    failed_calls: int


def install(version: str, venv: Path) -> Path:
    """Installs a version in a folder of its own, and gives its command."""
    with tempfile.TemporaryDirectory() as folder:
        source = CHECKOUT
        if version == "released":
            source = Path(folder)
            git(CHECKOUT, "archive", "--output", source / "source.tar", RELEASE)
            subprocess.run(["tar", "-xf", "source.tar"], cwd=source, check=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", venv], check=True)
        command = ["uv", "pip", "install", "--quiet", "--python", venv]
        command += ["--constraints", "requirements.lock", "--reinstall-package", "synapse-exec"]
        subprocess.run([*command, "."], cwd=source, check=True)
    return venv / "bin" / "synapse"


def set_up(repo: Path, home: Path) -> dict[str, str]:
    """Makes the repository, always with the same commit, and gives a run's environment."""
    write(repo, FILES)
    write(home, {".gitconfig": GIT_CONFIG})
    env = {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HOME": str(home),
        "DOCKER_HOST": f"unix://{home}/none",
        "SYNAPSE_DATA_DIR": str(home / ".synapse"),
        "SYNAPSE_API_KEY": KEY,
        "SYNAPSE_IDLE_TIMEOUT": str(IDLE_SECONDS),
    }
    git(repo, "init")
    git(repo, "add", "--all")
    dates = {"GIT_AUTHOR_DATE": FIRST_COMMIT_DATE, "GIT_COMMITTER_DATE": FIRST_COMMIT_DATE}
    commit = ["git", "commit", "--quiet", "--message", "Begin"]
    subprocess.run(commit, cwd=repo, env=env | dates, check=True)
    return env


def trial(program: Path, url: str, task: Task, folder: Path) -> Outcome:
    """Runs one task in `folder`, which it empties first, and leaves the events there."""
    shutil.rmtree(folder, ignore_errors=True)
    repo = folder / "repo"
    options = {"cwd": repo, "env": set_up(repo, folder / "home"), "stdin": subprocess.DEVNULL}
    provider = ["llama.cpp", "--base-url", url, "--model", llama_server.ALIAS]
    provider += ["--api-key-env", "SYNAPSE_API_KEY", "--context-window", str(CONTEXT)]
    subprocess.check_output([program, "provider", "set", *provider], **options)

    command = [program, "exec", task.prompt, "--permission-mode", "auto"]
    command += ["--max-turns", str(TURNS), "--jsonl", "--quiet"]
    log = folder / "events.jsonl"
    with log.open("wb") as output:
        exit_code = subprocess.call(command, stdout=output, **options)
    *events, result = map(json.loads, log.read_bytes().splitlines())
    turns = sum(event["type"] == "turn.finished" for event in events)
    calls = [event for event in events if event["type"] == "tool.finished"]
    failed_calls = sum(not call["ok"] for call in calls)
    is_done = task.is_done(Work(repo, result["answer"] or ""))
    return Outcome(task.name, is_done, exit_code, turns, len(calls), failed_calls)


def measure_version(version: str, cache: Path) -> None:
    """Runs every task on a new server, and saves the outcomes."""
    weights = llama_server.quantized(MODEL, cache, QUANTIZATION)
    home = cache / version
    shutil.rmtree(home, ignore_errors=True)
    program = install(version, home / "venv")
    outcomes = []
    with llama_server.serving(weights, TEMPLATE, home, SERVER_FLAGS) as url:
        for number, task in enumerate(TASKS, 1):
            # The model is told the workspace's path, so both versions use the same one.
            outcome = trial(program, url, task, cache / "work")
            (cache / "work").rename(home / f"{number:02}")
            sys.stderr.write(f"{version}: {outcome}\n")
            outcomes.append(asdict(outcome))
    (home / "outcomes.json").write_text(json.dumps(outcomes, indent=1))


def saved_outcomes(cache: Path) -> dict[str, list[Outcome]]:
    found = {}
    for version in VERSIONS:
        path = cache / version / "outcomes.json"
        if path.exists():
            found[version] = [Outcome(**each) for each in json.loads(path.read_text())]
    return found


def task_rows(found: dict[str, list[Outcome]]):
    yield "Task", "Version", "Done", "Exit code", "Turns", "Failed calls"
    for outcomes in zip(*found.values(), strict=True):
        for version, each in zip(found, outcomes, strict=True):
            done = "yes" if each.is_done else "no"
            failed = f"{each.failed_calls} of {each.calls}"
            yield each.task, version, done, str(each.exit_code), str(each.turns), failed


TOTALS = {
    "Done": lambda each: each.is_done,
    "Exit 0, but not done": lambda each: each.exit_code == 0 and not each.is_done,
    "Done, but not exit 0": lambda each: each.exit_code != 0 and each.is_done,
    "Turns": lambda each: each.turns,
    "Calls": lambda each: each.calls,
    "Failed calls": lambda each: each.failed_calls,
}


def total_rows(found: dict[str, list[Outcome]]):
    yield f"Of {len(TASKS)} tasks", *found
    for title, count in TOTALS.items():
        yield title, *(str(sum(map(count, outcomes))) for outcomes in found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=VERSIONS, help="run this version alone")
    parser.add_argument(
        "--cache", type=Path, default=TOOLS / "small_model", help="for weights and results"
    )
    arguments = parser.parse_args()
    cache = arguments.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # All runs use one workspace, so a second must wait.
        for version in VERSIONS:
            if arguments.only in (None, version):
                measure_version(version, cache)
        found = saved_outcomes(cache)
    sys.stdout.write(f"{MODEL} as {QUANTIZATION}, at most {TURNS} turns. Released: {RELEASE}.\n\n")
    print_table(task_rows(found))
    sys.stdout.write("\n")
    print_table(total_rows(found))


if __name__ == "__main__":
    main()
