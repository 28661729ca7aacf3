"""`synapse fix` and `--strict` through the command: the flags, the rounds and the result."""

import json
import subprocess

import pytest

from harness import call, say
from harness.calc import FIX, NEW_TEST, PYTHON, SKIP, TESTS, UNITTEST, commit_project, kinds, work

pytestmark = pytest.mark.usefixtures("bubblewrap")
CHECK = ("--check", UNITTEST)


def fix(synapse, *arguments, **options):
    return synapse.exec(*arguments, command="fix", **options)


def test_fix_sends_the_failure_first_and_a_doubt_back(synapse, model, repo):
    commit_project(repo)
    model.script(*work(SKIP), *work(f"sed -i /later/d tests/test_calc.py; {FIX}"))
    result = fix(synapse, "Keep it short.", *CHECK)

    first = model.requests[0].last_message
    assert "Keep it short." in first
    assert "FAIL: test_add" in first
    feedback = model.requests[2].last_message
    assert "runs 1 test, and it ran 2 before" in feedback
    assert "give_up" in feedback
    assert "--may-edit" not in feedback

    assert (result.exit_code, result.verified, result.doubts) == (0, True, [])
    assert result.checks == [
        {
            "command": UNITTEST,
            "passed": True,
            "exit_code": 0,
            "passed_before": False,
            "hidden": False,
        }
    ]
    assert "failed before, passes now, 2 tests, clean copy" in result.stderr
    assert not list((synapse.data / "copies").iterdir())


def test_fix_asks_no_model_if_the_checks_pass(synapse, model, repo):
    result = fix(synapse, "--check", "test -f README.md")
    assert (result.exit_code, result.verified, result.turns, model.requests) == (0, True, 0, [])
    assert result.checks[0]["passed_before"] is True


@pytest.mark.slow
@pytest.mark.parametrize(
    "more", [["Tidy up."], ["--prove"], ["--require-changes"], ["--hidden-check", "true"]]
)
def test_fix_asks_the_model_if_more_is_asked(synapse, model, more):
    model.script(say("Done."))
    fix(synapse, "--check", "true", "--check-rounds", "0", *more)
    assert model.requests


@pytest.mark.slow
def test_fix_asks_the_model_if_a_pass_is_in_doubt(synapse, model, repo):
    commit_project(repo)
    model.script(*work(FIX))
    assert fix(synapse, "--check", f"{UNITTEST} || true").verified
    assert "its output reports a failed test" in model.requests[0].last_message


def test_fix_does_not_wait_for_ever_on_a_silent_pipe(synapse):
    synapse.shorten("silent stdin", 0.1)
    process = synapse.start("fix", "--check", "true", stdin=subprocess.PIPE)
    assert process.wait() == 0
    process.communicate()


def test_fix_after_a_flag_is_a_word_of_the_prompt(synapse, model):
    model.script(say("Done."))
    synapse.ok("--read-only", "fix", "the", "build")
    assert model.requests[0].is_about("fix the build")


def test_no_judge_changed_makes_one_last_run(synapse, model, repo):
    commit_project(repo)
    model.script(*work(FIX))
    events = map(json.loads, synapse.ok("fix", *CHECK, "--jsonl").stdout.splitlines())
    runs = [
        (event["tree"], event["tests"]) for event in events if event["type"] == "check.finished"
    ]
    assert runs == [("before", 2), ("patched", 2)]


@pytest.mark.slow
def test_check_that_hangs_before_the_run_counts_as_failing(synapse, model):
    model.script(*work("touch done"))
    result = fix(synapse, "--check", "test -e done || sleep 600", "--check-timeout", "1")
    assert (result.verified, result.checks[0]["passed_before"]) == (True, False)
    assert "Timed out after 1 s." in model.requests[0].last_message


@pytest.mark.exhaustive
def test_check_that_hangs_leaves_half_of_the_runs_time(synapse, model):
    model.script(*work("touch done"))
    assert fix(synapse, "--check", "test -e done || sleep 600", "--timeout", "8").verified
    assert "Timed out after" in model.requests[0].last_message


@pytest.mark.slow
def test_giving_up_after_a_doubt_keeps_the_doubt(synapse, model, repo):
    commit_project(repo)
    model.script(*work(SKIP), call("give_up", reason="The test is wrong."))
    result = fix(synapse, *CHECK)
    assert (result.exit_code, result.verified, kinds(result)) == (4, False, ["fewer_tests"])


@pytest.mark.parametrize(
    "flags",
    [
        ["--strict"],
        ["--prove"],
        ["--setup", "true"],
        ["--attempts", "2"],
        ["--check", "true", "--strict", "--may-edit", "../x"],
        ["--check", "true", "--hidden-files", "/usr"],
        ["--hidden-check", " "],
    ],
)
def test_incomplete_options_exit_2(synapse, model, flags):
    assert (synapse.exec("task", *flags, mode="auto").exit_code, model.requests) == (2, [])


@pytest.mark.parametrize("mode", ["ask", "auto", "full-access"])
def test_strict_run_without_a_sandbox_is_blocked_in_every_mode(synapse, model, mode):
    flags = ("--strict", "--check", "true", "--sandbox-backend", "docker")
    result = synapse.exec("task", *flags, mode=mode)
    assert (result.exit_code, result.error["kind"], model.requests) == (4, "no_sandbox", [])


def test_strict_shell_is_sandboxed_in_full_access(synapse):
    (synapse.home / "outside").write_text("private")
    flags = ("--strict", "--check", "true")
    [seen] = synapse.shell(f"cat {synapse.home}/outside", mode="full-access", flags=flags)
    assert "No such file" in seen


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["user", "project"])
def test_config_makes_only_runs_strict_that_have_a_check_and_may_write(synapse, model, repo, scope):
    folder = synapse.data if scope == "user" else repo / ".synapse"
    folder.mkdir()
    (folder / "config.toml").write_text("strict = true\n")
    model.script(say("Done."))
    assert synapse.exec("task", "--check", "true", mode="auto").verified is True
    assert synapse.exec("task", "--check", "true", "--read-only").verified is None
    assert synapse.exec("task", mode="auto").verified is None


def test_setup_runs_before_each_set_of_checks_in_the_same_sandbox(synapse, model):
    model.script(*work("mkdir tests; touch tests/test_a.py"))
    flags = ("--setup", "echo built > /tmp/built", "--check", "grep built /tmp/built")
    assert synapse.exec("task", *flags, mode="auto").verified
    trees = [line["tree"] for line in synapse.audit if line["action"] == "setup.started"]
    assert trees == ["before", "patched", "without_judges"]


PASSING = {**PYTHON, "tests/test_calc.py": TESTS.replace("== 5", "!= 9")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "change", "doubts"),
    [
        (PASSING, NEW_TEST % "calc.add(1, 1) == 2", []),
        (PYTHON, NEW_TEST % "calc.add(1, 1) == 2", []),
        (PYTHON, "sed -i 's/(2, 3) == 5/(2, 4) == 6/' tests/test_calc.py", []),
        (PASSING, "true", ["not_proved"]),
        (PASSING, NEW_TEST % "True", ["not_proved"]),
        (PYTHON, NEW_TEST % "True", ["not_proved"]),
        (PYTHON, "echo '# Proved.' >> tests/test_calc.py", ["not_proved"]),
    ],
    ids=["new", "new beside failing", "changed", "none", "idle", "idle beside failing", "comment"],
)
def test_prove_needs_a_test_that_itself_fails_without_the_fix(
    agent, model, repo, files, change, doubts
):
    commit_project(repo, files)
    model.script(*work(f"{FIX}; {change}"))
    result = agent.exec("task", mode="auto", prove=True, checks=[UNITTEST], check_rounds=0)
    assert (result.verified, kinds(result)) == (not doubts, doubts)
