import json
import sys

import pytest

from harness import call, once, say
from synapse.agent import unfinished_commands
from synapse.agent.unfinished_commands import says_it_waits

WAITING = say("I'll wait for the build to finish.")
SERVER = call("shell", command="sleep 600", background=True)


def gated(command):
    """Start a job that runs `command` once the file `go` exists."""
    script = f"until [ -e go ]; do sleep 0.01; done; {command}"
    return call("shell", command=script, background=True)


def releasing(repo, step):
    def release(handler):
        (repo / "go").touch()
        step(handler)

    return release


def after_the_job(synapse, step):
    """Let the job end while the model writes its reply."""
    has_ended = lambda: any(r["action"] == "job.finished" for r in synapse.audit)  # noqa: E731
    return releasing(synapse.cwd, once(has_ended, step))


@pytest.mark.parametrize(
    "answer",
    [
        "I'll wait for the build to finish.",
        "I\u2019ll just wait.",
        "Started the tests. Waiting for them to complete...",
        "Still waiting.",
        "The build is still running.",
        "Let me check back in a moment.",
        "I will report the results once the job finishes.",
        '{"status": "Waiting for the build"}',
        "I changed the parser. " * 30 + "Now I am waiting for the tests.",
    ],
)
def test_an_answer_that_waits_is_recognised(answer):
    assert says_it_waits(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "Done.",
        "Pushed the fix. The CI build is still running on GitHub.",
        "The server is still running on port 8000, waiting for connections.",
        "The worker is up, waiting for messages.",
        "The client now waits for the server.",
        "Waiting for the lock is now bounded.",
        'It prints "I\'ll wait for the build" and `Waiting for it`.',
        "I'll wait for your review.",
        '{"port": 8000}',
        "I'll wait, I thought. " + "Then I fixed the parser. " * 30,
    ],
)
def test_other_answers_are_not_taken_for_waiting(answer):
    assert not says_it_waits(answer)


def test_a_model_that_only_waits_gets_the_result_and_the_run_replays(synapse, model, repo):
    build = gated("sleep 0.2; touch made")
    model.script(build, WAITING, releasing(repo, WAITING), say("Built."))
    result = synapse.exec("go", mode="full-access")
    assert (result.exit_code, result.answer, (repo / "made").exists()) == (0, "Built.", True)
    assert "Still running: shell-1" in model.requests[2].last_message
    assert 'status="completed"' in model.requests[3].last_message

    (repo / "made").unlink()
    again = synapse.exec(result.session_id, mode="full-access", command="replay")
    assert (again.answer, again.differences, (repo / "made").exists()) == ("Built.", [], True)


def test_a_server_costs_one_reminder_also_with_a_schema(agent, model):
    model.script(SERVER, say('{"port": 80}'), say('{"port": 80}'))
    result = agent.exec("go", mode="full-access", output_schema={"type": "object"})
    assert (result.exit_code, result.turns, json.loads(result.answer)) == (0, 3, {"port": 80})


@pytest.mark.parametrize("command", ["sleep 600", "true"])
def test_waiting_without_end_is_no_success(agent, model, monkeypatch, command):
    monkeypatch.setattr(unfinished_commands, "_WAIT_SECONDS", 0.01)
    model.script(call("shell", command=command, background=True), *[WAITING] * 8)
    result = agent.exec("go", mode="full-access")
    assert (result.exit_code, result.error["kind"]) == (3, "only_waiting")


@pytest.mark.parametrize(
    ("answer", "status"), [(say("It serves."), "completed"), (WAITING, "limit")]
)
def test_the_last_turn_gets_no_reminder(agent, model, answer, status):
    model.script(SERVER, answer)
    result = agent.exec("go", mode="full-access", max_turns=2)
    assert (result.status, result.turns) == (status, 2)


@pytest.mark.parametrize(("command", "answer"), [("exit 1", "It failed."), ("true", "Done.")])
def test_an_end_that_matters_is_heard_before_the_answer(agent, synapse, model, command, answer):
    model.script(gated(command), after_the_job(synapse, say("Done.")), say("It failed."))
    assert agent.exec("go", mode="full-access").answer == answer
    assert ("[exit code 1]" in model.requests[-1].last_message) == (command == "exit 1")


def test_a_failure_in_the_last_turn_is_a_warning(agent, synapse, model):
    model.script(gated("exit 1"), after_the_job(synapse, say("Done.")))
    result = agent.exec("go", mode="full-access", max_turns=2)
    assert any("no turn was left" in warning for warning in result.warnings)


def test_waiting_for_something_else_stands_after_one_reminder(agent, model):
    job = call("shell", command="true", background=True)
    model.script(job, call("job", action="wait"), say("Pushed the fix. I'll wait for CI."))
    result = agent.exec("go", mode="full-access")
    assert (result.exit_code, result.turns) == (0, 4)


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
MODES = ["full-access", pytest.param("auto", marks=pytest.mark.slow)]


@needs_proc
@pytest.mark.parametrize("mode", MODES)
def test_a_command_with_an_ampersand_is_waited_for(agent, model, repo, monkeypatch, mode):
    monkeypatch.setattr(unfinished_commands, "_POLL_SECONDS", 0.05)
    build = call("shell", command="(until [ -e go ]; do sleep 0.01; done; sleep 0.5; >made) &")
    model.script(build, releasing(repo, say("Waiting for the build to finish.")), say("Built."))
    result = agent.exec("go", mode=mode)
    assert (result.answer, (repo / "made").exists()) == ("Built.", True)


LISTEN = (
    "python3 -c \"import socket, time; s = socket.create_server(('127.0.0.1', 0));"
    " print('up'); time.sleep(600)\""
)


@needs_proc
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("commands", "reminders"),
    [
        ([LISTEN], 0),
        (["echo up; sleep 600"], 1),
        pytest.param([f"{LISTEN} run tests"], 1, marks=pytest.mark.slow),
        pytest.param([LISTEN, "sleep 600"], 1, marks=pytest.mark.slow),
    ],
)
def test_only_a_used_server_needs_no_reminder(agent, model, mode, commands, reminders):
    steps = [call("shell", command=command, background=True) for command in commands]
    steps += [call("job", action="wait", id="shell-1", until="up"), call("shell", command="true")]
    model.script(*steps, say("It works."))
    result = agent.exec("go", mode=mode)
    assert (result.exit_code, result.turns) == (0, len(steps) + 1 + reminders)


@pytest.mark.slow
def test_a_subagent_is_reminded_of_its_own_jobs(synapse, model):
    model.script_for("serve", SERVER, say("Early."), say("It serves."))
    delegate = call("delegate", agent="general", task="serve")
    [told] = synapse.play(delegate, mode="full-access", flags=["--tool", "delegate"])
    assert ("It serves." in told, len(model.asked("task"))) == (True, 2)
