"""`synapse replay`."""

import json

import pytest

from harness import call, git, say


@pytest.fixture
def twin(synapse, model, repo, tmp_path):
    """A second checkout, once a run has been recorded in the first. No provider is left."""
    git(tmp_path, "clone", "-q", repo, "twin")
    model.script(
        call("read_file", path=str(repo / "README.md")),
        say("Done."),
        call("shell", command="cp README.md copy; pwd"),
        say("Copied."),
    )
    assert synapse.exec("task", "--check", "grep hello copy", "--session-id", "s", mode="auto")
    synapse.forget_provider()
    synapse.cwd = tmp_path / "twin"
    return synapse.cwd


def replay(synapse, *arguments, mode="auto"):
    return synapse.exec(*arguments, mode=mode, command="replay")


def test_a_replay_does_the_work_again_with_no_model(synapse, model, twin, tmp_path):
    synapse.ok("session", "export", "s", "-o", tmp_path / "run.json")
    result = replay(synapse, tmp_path / "run.json")
    assert (result.status, result.answer, result.differences) == ("completed", "Copied.", [])
    assert (result.usage["input_tokens"], len(model.requests)) == (0, 4)
    assert result.checks == [
        {
            "command": "grep hello copy",
            "passed": True,
            "exit_code": 0,
            "passed_before": None,
            "hidden": False,
        }
    ]
    assert (twin / "copy").read_text() == "hello\n"


def test_it_reports_where_the_results_differ(synapse, twin):
    (twin / "README.md").write_text("changed\n")
    result = replay(synapse, "s")
    assert (result.status, result.error["kind"]) == ("unverified", "check_failed")
    assert [(each["turn"], each["subject"].split()[0]) for each in result.differences] == [
        (1, "read_file"),
        (4, "check"),
        (4, "the"),
    ]
    assert "`1 hello` is now `1 changed`" in result.warnings[0]


def test_the_recording_grants_nothing(synapse, twin):
    assert replay(synapse, "s", mode="ask").status == "blocked"
    assert not (twin / "copy").exists()


def test_a_session_with_prompts_and_a_gate_replays_in_one_go(synapse, model, repo):
    write = call("write_file", path="a", content="")
    model.script(call("ask_user", question="May I?"), write, say("One."), say("Two."))
    synapse.exec("task", "--pause-for-approval", mode="auto")
    synapse.resume("--last", "--answer", "yes", mode="auto")
    synapse.resume("--last", "next", mode="auto")
    (repo / "a").unlink()
    result = replay(synapse, "last")
    assert (result.answer, result.differences, (repo / "a").exists()) == ("Two.", [], True)


@pytest.mark.parametrize("text", ["", "not json\n", '{"records": 3}', '{"type": "message"}\n'])
def test_a_file_that_is_no_recording_is_refused(synapse, repo, text):
    (repo / "run.jsonl").write_text(text)
    result = replay(synapse, "run.jsonl")
    assert (result.exit_code, synapse.stored()) == (2, {})


@pytest.mark.parametrize("flag", ["--dry-run", "--read-only", "--rollback-on-failure"])
def test_what_did_not_last_then_does_not_last_now(synapse, model, repo, flag):
    model.script(call("shell", command="rm README.md"), call("give_up", reason="No."), say("Two."))
    synapse.exec("task", flag, "--session-id", "s", mode="auto")
    assert replay(synapse, "s", mode="full-access").status == "blocked"
    synapse.resume("s", "next", mode="auto")
    assert replay(synapse, "s").answer == "Two."
    assert (repo / "README.md").exists()


def test_a_recording_from_before_habits_does_only_what_it_did_then(synapse, repo, tmp_path):
    patch = "apply_patch <<E\n*** Begin Patch\n*** Add File: new\n+1\n*** End Patch\nE"
    steps = [call("shell", command="echo 1 >> log")] * 3
    synapse.play(*steps, *[call("shell", command="true")] * 2, mode="full-access")
    export = json.loads(synapse.ok("session", "export", "last", "--format", "json").stdout)
    then = [
        ("bash", {"command": "echo 1 >> log"}, "There is no tool named 'bash'."),
        ("shell", {"command": "echo 1 >> log", "workdir": "."}, "Not run: there is no argument"),
        ("shell", {"command": "echo 1 >> log; false"}, "Not run: a test\n[exit code 1]"),
        ("shell", {"command": patch}, "apply_patch: command not found\n[exit code 127]"),
        ("shell", {"command": "false", "timeout": 7200}, "[exit code 1]"),
    ]
    remaining = iter(then)
    for record in export["records"]:
        record.pop("habits", None)
        if record.get("calls"):
            name, arguments, text = next(remaining)
            record["calls"][0].update(name=name, arguments=json.dumps(arguments))
        elif record.get("role") == "tool":
            record.update(text=text, is_error=True)
    (tmp_path / "run.json").write_text(json.dumps(export))
    (repo / "log").unlink()
    assert replay(synapse, tmp_path / "run.json", mode="full-access").status == "completed"
    assert ((repo / "log").read_text(), (repo / "new").exists()) == ("1\n", False)
