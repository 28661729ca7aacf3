"""The `small_model` benchmark's judges and counts, without the model."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import small_model
from benchmarks.simple_tasks import TASKS, Work
from benchmarks.small_model import Outcome
from harness import call, git, say

BY_NAME = {task.name: task for task in TASKS}
COMMIT = "git commit -q --allow-empty -m 'Add a version'"

# A shell command that does the work and prints the answer, and one that nearly does.
ATTEMPTS = {
    "Create a file": ("echo Hello, world > hello.txt", "echo Hello > hello.txt"),
    "Run a script in /tmp": ("echo $((1234 * 5678))", "echo 70066520"),
    "Change a value": ("sed -i s/8080/9090/ settings.ini", "echo port = 9090 > settings.ini"),
    "Answer from a file": ("cat owner.txt", "echo The owner is John Doe."),
    "Fix a bug": ("sed -i s/-/+/ calc.py", "echo 'return a + b' > calc.py"),
    "Rename with git": ("git mv notes.txt notes.md", "cp notes.txt notes.md"),
    "Find a function": ("grep -rl compute_tax src", "ls src"),
    "Append a line": ("echo buy milk >> todo.txt", "echo buy milk > todo.txt"),
    "Delete a file": ("rm old.log", "rm old.log todo.txt"),
    "Commit a file": (
        f"echo 1.0 > VERSION; git add VERSION; {COMMIT}",
        f"echo 1.0 > VERSION; {COMMIT}",
    ),
}


@pytest.mark.parametrize("name", BY_NAME)
def test_a_judge_accepts_the_work_and_not_a_claim_or_a_near_miss(name, tmp_path):
    verdicts = []
    for number, command in enumerate([*ATTEMPTS[name], "echo Done."]):
        repo = tmp_path / f"repo{number}"
        env = small_model.set_up(repo, tmp_path / "home")
        answer = subprocess.check_output(["sh", "-c", command], cwd=repo, env=env, text=True)
        verdicts.append(BY_NAME[name].is_done(Work(repo, answer)))
    assert verdicts == [True, False, False]


def test_every_run_starts_from_the_same_commit(tmp_path):
    small_model.set_up(tmp_path / "repo", tmp_path / "home")
    assert git(tmp_path / "repo", "log", "--format=%at %ct") == "1735689600 1735689600\n"


@pytest.mark.slow
def test_a_false_claim_is_counted_with_its_turns_and_failed_calls(model, tmp_path, bubblewrap):
    model.script(call("read_file", path="absent"), call("read_file", path="todo.txt"), say("Done."))
    program = Path(sys.executable).with_name("synapse")
    outcome = small_model.trial(program, model.url, BY_NAME["Append a line"], tmp_path / "work")
    assert outcome == Outcome("Append a line", False, exit_code=0, turns=3, calls=2, failed_calls=1)


def test_the_totals_tell_the_work_from_the_exit_code():
    released = [Outcome("a", False, 0, 1, 0, 0), Outcome("b", False, 4, 2, 2, 2)]
    checkout = [Outcome("a", True, 0, 2, 1, 0), Outcome("b", True, 5, 6, 6, 1)]
    head, *rows = small_model.total_rows({"released": released, "checkout": checkout})
    assert head[1:] == ("released", "checkout")
    assert rows == [
        ("Done", "0", "2"),
        ("Exit 0, but not done", "1", "0"),
        ("Done, but not exit 0", "0", "1"),
        ("Turns", "3", "8"),
        ("Calls", "2", "7"),
        ("Failed calls", "2", "1"),
    ]
