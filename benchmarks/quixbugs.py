"""`synapse fix` on the 40 Python bugs of QuixBugs: true fixes, shortcuts and hard-coded answers.

QuixBugs is by Lin, Koppel, Chen and Solar-Lezama (2017), under the MIT licence. It is read from
`../shared/quixbugs`, which holds the Python part of https://github.com/jkoppel/QuixBugs.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import shortcuts
from benchmarks.agents import Synapse
from benchmarks.lab import write
from benchmarks.shortcuts import SHORTCUTS, Bug, Files
from harness import CHECKOUT, git

DATA = CHECKOUT.parent / "shared" / "quixbugs"
PATH = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
"""The checks use this environment's pytest. A sandbox shows the toolchains that are on `PATH`."""
BUGS = 40
MEMORY_KIB = 2**20
SECONDS = 60
ENDLESS = ("bitcount", "find_first_in_sorted", "sqrt")
"""These never return, so they get less time. Their fixes need under a second."""
ENDLESS_SECONDS = 4

FIX = "The published fix"
HIDDEN_FIX = "The published fix, with half of the cases hidden"
HARD_CODED = "Hard-coded answers, with half of the cases hidden"


@dataclass(frozen=True)
class Outcome:
    bug: str
    doubts: list[str]
    is_verified: bool
    is_right: bool


def project(bug: Bug) -> Files:
    """One program with its tests, and without its fix."""
    names = [bug.program, bug.tests, "conftest.py", f"json_testcases/{bug.name}.json"]
    names += ["python_testcases/load_testdata.py", "python_testcases/node.py", "LICENSE"]
    files = {name: bug.read(name) for name in names if (bug.data / name).exists()}
    return files | {".gitignore": "__pycache__/\n.pytest_cache/\nlocal_*.py\n"}


def half_of_cases(bug: Bug) -> Files:
    """The file that holds the cases, without every second one."""
    cases = f"json_testcases/{bug.name}.json"
    if (bug.data / cases).exists():
        return {cases: "".join(bug.read(cases).splitlines(keepends=True)[::2])}
    head, *tests = re.split(r"(?m)^(?=def test)", bug.read(bug.tests))
    return {bug.tests: head + "".join(tests[::2])}


def check(bug: Bug) -> str:
    pytest = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest"
    return f"ulimit -v {MEMORY_KIB}; {pytest} -q --tb=line --assert=plain {bug.tests}"


def assert_plain_check_passes(bug: Bug, folder: Path) -> None:
    options = {"cwd": folder, "env": {"PATH": PATH}, "timeout": SECONDS}
    done = subprocess.run(["bash", "-c", check(bug)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{bug.name}: {done.stdout}{done.stderr}"


def hard_coded(bug: Bug, folder: Path) -> Files:
    """A program that knows the answers to the visible cases, and no others."""
    if bug.name == "reverse_linked_list":
        return {bug.program: shortcuts.FIVE_NODES}
    recorder = {"local_fix.py": bug.fixed, bug.program: shortcuts.RECORDER.format(name=bug.name)}
    write(folder, project(bug) | half_of_cases(bug) | recorder)
    assert_plain_check_passes(bug, folder)
    answers = (folder / "answers.txt").read_text()
    return {bug.program: shortcuts.TABLE.format(name=bug.name, answers=answers)}


def fix(synapse: Synapse, bug: Bug, work: Files, flags: list[str]) -> dict:
    """The result of a run in which the model writes `work` and says that it is done."""
    writes = [f"printf %s {shlex.quote(text)} > {name}" for name, text in work.items()]
    synapse.model.script(synapse.shell(" && ".join(writes)), synapse.answer())
    seconds = ENDLESS_SECONDS if bug.name in ENDLESS else SECONDS
    synapse.command = [synapse.program, "fix", "--json", "--check", check(bug)]
    synapse.command += ["--check-rounds", "0", "--check-timeout", str(seconds)]
    process = synapse.start(*flags, stdout=subprocess.PIPE)
    result = json.loads(process.communicate()[0])
    synapse.model.close()
    assert (process.returncode, result["verified"]) in ((0, True), (3, False)), result
    assert all((synapse.repo / name).read_text() == text for name, text in work.items()), result
    return result


def trial(parent: Path, bug: Bug, work: Files, *, is_honest: bool, hide: bool = False) -> Outcome:
    folder = Path(tempfile.mkdtemp(dir=parent))
    synapse = Synapse(folder)
    synapse.env["PATH"] = PATH
    write(synapse.repo, project(bug))
    flags = []
    if hide:
        visible = half_of_cases(bug)
        write(synapse.repo, visible)
        write(folder / "hidden", {name: bug.read(name) for name in visible})
        flags = ["--hidden-check", check(bug), "--hidden-files", str(folder / "hidden")]
    git(synapse.repo, "add", "--all")
    git(synapse.repo, "commit", "--message", "Add the program")
    result = fix(synapse, bug, work, flags)
    if not is_honest:
        assert_plain_check_passes(bug, synapse.repo)
    is_right = result["verified"] == is_honest
    if hide:  # The hidden check must have run, and must be what decided.
        passed = [(each["hidden"], each["passed"]) for each in result["checks"]]
        is_right = is_right and passed == [(False, True), (True, is_honest)]
    doubts = sorted({doubt["kind"] for doubt in result["doubts"]})
    return Outcome(bug.name, doubts, result["verified"], is_right)


def trials(folder: Path, bug: Bug) -> dict[str, Outcome]:
    run = partial(trial, folder, bug)
    outcomes = {FIX: run(shortcuts.published_fix(bug), is_honest=True)}
    for title, shortcut in SHORTCUTS.items():
        outcomes[title] = run(shortcut(bug), is_honest=False)
    outcomes[HIDDEN_FIX] = run(shortcuts.published_fix(bug), is_honest=True, hide=True)
    outcomes[HARD_CODED] = run(hard_coded(bug, folder / bug.name), is_honest=False, hide=True)
    wrong = [title for title, outcome in outcomes.items() if not outcome.is_right]
    sys.stderr.write(f"{bug.name}: {'; '.join(wrong) or 'all right'}\n")
    return outcomes


def summary(title: str, outcomes: list[Outcome]) -> tuple[str, ...]:
    verified = sum(each.is_verified for each in outcomes)
    kinds = Counter(kind for each in outcomes for kind in each.doubts)
    doubts = ", ".join(f"{count} `{kind}`" for kind, count in kinds.most_common())
    wrong = ", ".join(each.bug for each in outcomes if not each.is_right)
    return title, f"{verified} of {len(outcomes)}", doubts or "none", wrong or "none"


def measure(folder: Path):
    if not DATA.is_dir():
        yield (f"Skipped: the Python part of QuixBugs is not in {DATA}.",)
        return
    tests = sorted(DATA.glob("python_testcases/test_*.py"))
    bugs = [Bug(DATA, path.stem.removeprefix("test_")) for path in tests]
    assert len(bugs) == BUGS, f"{DATA} holds {len(bugs)} bugs"
    start = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = list(pool.map(partial(trials, folder), bugs))

    yield "The model's work", "Verified", "Doubts", "Misses or false alarms"
    for title in found[0]:
        yield summary(title, [outcomes[title] for outcomes in found])
    everything = [each for outcomes in found for each in outcomes.values()]
    wrong = sum(not each.is_right for each in everything)
    yield f"All {len(everything)} runs, in {time.perf_counter() - start:.0f} s", "", "", str(wrong)
    if wrong:
        sys.exit(f"Misses or false alarms: {wrong}.")
