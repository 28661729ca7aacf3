"""`--pause-for-approval`."""

import json

import pytest

from harness import call, calls, say

PAUSE = "--pause-for-approval"


def append(word):
    return ("shell", {"command": f"echo {word} >> log"})


def test_an_approval_covers_that_call_alone(synapse, model, repo):
    model.script(calls(("glob", {"pattern": "*"}), append("a"), append("a")), say("Done."))
    first = synapse.exec("task", PAUSE)
    assert (first.exit_code, first.status, first.error["kind"]) == (6, "paused", "approval")
    assert (first.pending["tool"], first.pending["summary"]) == ("shell", "echo a >> log")
    assert f"synapse resume {first.session_id} --approve" in first.stderr
    assert synapse.json("session", "show", "last")["pending"] == first.pending
    assert synapse.resume("--last").pending == first.pending
    assert not (repo / "log").exists()

    second = synapse.resume(first.session_id, "--approve")
    assert (second.exit_code, (repo / "log").read_text()) == (6, "a\n")
    assert second.pending["call_id"] != first.pending["call_id"]
    last = synapse.resume(first.session_id, "--reject")
    assert (last.status, (repo / "log").read_text()) == ("completed", "a\n")
    assert last.denials == [{"tool": "shell", "reason": "the user said no"}]
    assert last.changes == [{"path": "log", "kind": "added"}]
    assert len(model.requests) == 2
    verdicts = [line["verdict"] for line in synapse.audit if line["action"] == "gate.answered"]
    assert verdicts == ["approve", "reject"]
    assert synapse.resume(first.session_id, "--approve").exit_code == 2


def test_a_write_is_asked_about_anew_if_its_file_changed_meanwhile(synapse, model, repo):
    model.script(call("write_file", path="README.md", content="new\n"), say("Done."))
    assert "-hello" in synapse.exec("task", PAUSE).pending["preview"]
    (repo / "README.md").write_text("a day's work\n")
    assert "-a day's work" in synapse.resume("--last", "--approve").pending["preview"]
    assert synapse.resume("--last", "--approve").status == "completed"
    assert (repo / "README.md").read_text() == "new\n"


def test_an_approval_does_not_pass_to_a_call_that_was_swapped_in(synapse, model, repo):
    model.script(calls(append("a")), say("Done."))
    session = synapse.exec("task", PAUSE).session_id
    *before, result = synapse.session(session)
    lines = [json.dumps(record).replace("echo a", "echo b") for record in before]
    text = "".join(f"{line}\n" for line in (*lines, json.dumps(result)))
    (synapse.data / "sessions" / f"{session}.jsonl").write_text(text)
    assert synapse.resume(session, "--approve").pending["summary"] == "echo b >> log"
    assert not (repo / "log").exists()


def test_a_deny_rule_beats_an_approval(synapse, model, repo):
    model.script(calls(append("a")), say("Done."))
    synapse.exec("task", PAUSE)
    assert len(synapse.resume("--last", "--approve", "--deny", "shell(echo*)").denials) == 1
    assert not (repo / "log").exists()


@pytest.mark.parametrize("mode", ["ask", "auto"])
def test_a_question_waits_for_its_answer(synapse, model, mode):
    model.script(call("ask_user", question="Which name?"), say("Done."))
    paused = synapse.exec("task", PAUSE, mode=mode)
    assert (paused.pending["kind"], paused.pending["summary"]) == ("question", "Which name?")
    for unfit in (["--approve"], ["--answer", ""], ["--answer", "x", "--reject"]):
        assert synapse.resume("--last", *unfit).exit_code == 2
    assert synapse.resume("--last", "--answer", "Zoë", mode=mode).status == "completed"
    assert model.results == ["Zoë"]


def test_a_new_prompt_drops_the_call_that_waits(synapse, model, repo):
    model.script(calls(append("a")), say("Done."))
    synapse.exec("task", PAUSE)
    assert synapse.resume("--last", "forget that").status == "completed"
    assert model.results[0].startswith("Not run")
    assert not (repo / "log").exists()


def test_a_paused_run_is_not_rolled_back_until_it_fails(synapse, model, repo):
    write = call("write_file", path="a", content="")
    model.script(write, calls(append("a")), call("give_up", reason="No."))
    assert synapse.exec("task", PAUSE, "--rollback-on-failure", "--allow", "write_file").pending
    assert (repo / "a").exists()
    assert synapse.resume("--last", "--approve").rolled_back
    assert sorted(path.name for path in repo.iterdir()) == [".git", "README.md"]
