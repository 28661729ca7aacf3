"""Going on in a session."""

import json
import shutil

import pytest

from harness import SIGNATURE, call, calls, git, http, say, stream, wait_until

pytestmark = pytest.mark.usefixtures("bubblewrap")

READ = ("read_file", {"path": "README.md"})


def test_a_second_prompt_extends_the_first_request(synapse, model):
    model.script(calls(READ, thought="Hm."), say("One."), say("Two."))
    first = synapse.exec("first task")
    second = synapse.resume(first.session_id, "second task")
    assert (second.session_id, second.answer, second.turns) == (first.session_id, "Two.", 1)
    earlier, later = model.requests[1:]
    assert later.raw.startswith(earlier.raw.removesuffix(b"]}"))
    assert "second task" in later.last_message
    assert SIGNATURE in later.raw.decode()


def test_another_provider_gets_the_conversation_without_the_reasoning(synapse, model, other):
    model.script(calls(READ, thought="Hm."), say("One."))
    synapse.exec("first task")
    synapse.save("claude", other.url, "--protocol", "anthropic", "--api-key", "another-key")
    result = synapse.resume("--last", "go on", "--provider", "claude")
    assert (result.provider, result.answer) == ("claude", "From the other.")
    sent = other.requests[0].raw.decode()
    assert "1\\thello" in sent
    assert SIGNATURE not in sent


def test_a_session_is_named_by_id_by_row_or_as_this_workspaces_last(synapse, model, tmp_path):
    model.script(say("Done."))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    synapse.exec("task", "--session-id", "job-7")
    synapse.exec("task", "--session-id", "away", "-C", elsewhere)
    assert synapse.exec("more", "--resume", "last").session_id == "job-7"
    assert synapse.resume("1", "more").session_id == "job-7"
    assert synapse.exec("more", "--session-id", "job-7").session_id == "job-7"
    assert len(model.requests[-1].messages) == 8
    refused = synapse.resume("away", "more")
    assert (refused.exit_code, refused.error["kind"]) == (2, "workspace")
    assert synapse.resume("away", "more", "-C", ".").status == "completed"


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["resume", "--last"], "no_session"),
        (["resume", "../logs/audit"], "no_session"),
        (["exec", "task", "--session-id", "../x"], "usage"),
        (["exec", "task", "--session-id", "a", "--ephemeral"], "usage"),
    ],
)
def test_a_session_that_cannot_be_meant_leaves_nothing(synapse, arguments, kind):
    result = synapse.json(*arguments)
    assert (result["exit_code"], result["error"]["kind"], synapse.stored()) == (2, kind, {})


def test_safeguards_stay_with_the_session_and_grants_do_not(synapse, model, repo):
    model.script(say("Done."))
    safeguards = ("--check", "test ! -e bad", "--deny", "read_file(README.md)", "--max-turns", "3")
    synapse.exec("task", *safeguards, "--allow", "write_file", mode="auto")
    model.script(calls(READ, ("write_file", {"path": "a", "content": ""})), say("Done."))
    result = synapse.resume("--last", "more")
    assert (result.error["kind"], len(result.denials)) == ("needs_approval", 2)
    assert not (repo / "a").exists()
    model.script(call("shell", command="touch bad"), say("Done."))
    result = synapse.resume("--last", "yet more", mode="auto")
    assert (result.error["kind"], result.turns) == ("max_turns", 3)
    assert result.checks == [
        {
            "command": "test ! -e bad",
            "passed": False,
            "exit_code": 1,
            "passed_before": None,
            "hidden": False,
        }
    ]


def test_an_edited_log_grants_nothing(synapse, model, repo):
    model.script(say("Done."))
    log = synapse.data / "sessions" / f"{synapse.exec('task').session_id}.jsonl"
    text = log.read_text().replace('"mode": "ask"', '"mode": "full-access"')
    log.write_text(text.replace('"deny": []', '"deny": [], "allow": ["write_file"]'))
    model.script(call("write_file", path="a", content=""), say("Done."))
    assert synapse.resume("--last", "more").status == "blocked"
    assert not (repo / "a").exists()


def test_resuming_does_not_excuse_a_change_to_a_protected_path(synapse, model, repo):
    model.script(call("shell", command="echo x > README.md"), say("Done."))
    assert synapse.exec("task", "--protect", "README.md", mode="full-access").exit_code == 3
    assert synapse.resume("--last", mode="auto").error["kind"] == "protected_changed"
    git(repo, "checkout", "README.md")
    assert synapse.resume("--last", mode="auto").status == "completed"


def test_the_changes_of_a_capped_run_count_when_it_goes_on(synapse, model, tmp_path):
    model.script(call("write_file", path="a", content="1\n"))
    assert synapse.exec("task", "--max-turns", "1", "--require-changes", mode="auto").exit_code == 5
    model.script(say("Done."))
    result = synapse.resume("--last", "--patch", tmp_path / "p", mode="auto")
    assert (result.status, result.changes) == ("completed", [{"path": "a", "kind": "added"}])
    assert "+1\n" in (tmp_path / "p").read_text()
    assert synapse.resume("--last", "another", mode="auto").changes == []


def test_a_killed_call_keeps_its_output_and_is_not_run_again(synapse, model, repo):
    synapse.kill_in("echo ran >> count; echo half done; sleep 0.1")
    assert synapse.json("session", "list")[0]["status"] == "interrupted"
    model.script(say("Done."))
    result = synapse.resume("--last", mode="auto")
    [told] = model.results
    assert told.startswith("Interrupted")
    assert "half done" in told
    assert (repo / "count").read_text() == "ran\n"
    assert [change["path"] for change in result.changes] == ["busy", "count"]


def test_a_session_has_one_writer(synapse, model):
    model.script(stream(end="hold"))
    synapse.start("exec", "task", "--session-id", "s")
    wait_until(lambda: model.requests)
    for arguments in (["resume", "s"], ["session", "remove", "s"], ["session", "rewind", "s"]):
        assert synapse.json(*arguments)["error"]["kind"] == "session_busy"
    assert synapse.json("session", "show", "s")["status"] == "running"


def test_resume_reads_stdin_only_when_told_to(synapse, model):
    model.script(say("Done."))
    synapse.exec("task")
    synapse.ok("resume", "--last", "more", stdin="unasked")
    synapse.ok("resume", "--last", "-", stdin="piped prompt")
    assert "unasked" not in json.dumps(model.requests[-1].messages)
    assert "piped prompt" in model.requests[-1].last_message


def test_a_fresh_checkout_at_the_same_path_is_not_taken_for_the_agents_work(synapse, model, repo):
    (repo / "untracked").write_text("mine")
    synapse.kill_in("echo x > README.md")
    old = repo.rename(repo.with_name("old"))
    git(repo.parent, "clone", "-q", old, repo)
    shutil.rmtree(old)
    model.script(say("Done."))
    assert synapse.resume("--last", mode="auto").changes == []


def test_an_ephemeral_run_keeps_only_its_audit_records(synapse, model, repo):
    model.script(call("shell", command="seq 100000; touch a"), call("give_up", reason="No."))
    result = synapse.exec("task", "--ephemeral", "--rollback-on-failure", mode="auto")
    assert (result.rolled_back, (repo / "a").exists()) == (True, False)
    assert list(synapse.stored()) == ["logs/audit.jsonl"]
    assert synapse.audit[-1]["hash"] == result.audit_head


def test_compacting_ahead_of_a_resume_keeps_the_task_and_the_plan(synapse, model):
    steps = (call("todo", text="- the plan"), calls(READ), calls(READ), say("Done."))
    model.script(*steps, say("My notes."), say("Again."))
    synapse.exec("the first task", "--tool", "todo")
    assert synapse.json("session", "compact", "last")["usage"]["input_tokens"] == 100
    assert synapse.json("session", "compact", "last")["error"]["kind"] == "usage"
    assert synapse.resume("--last", "the next task").answer == "Again."
    [message] = model.requests[-1].messages[1:]
    for text in ("the first task", "- the plan", "My notes.", "the next task"):
        assert text in message["content"]


def test_the_model_is_told_of_work_that_is_gone(synapse, model, repo, tmp_path):
    model.script(call("write_file", path="work", content=""), call("give_up", reason="No."))
    synapse.exec("task", mode="auto")
    (repo / "work").unlink()
    synapse.resume("--last", mode="auto")
    assert "not as you left them, so check them: work" in model.requests[-1].last_message
    shutil.rmtree(synapse.data / "checkpoints")
    result = synapse.resume("--last", "--patch", tmp_path / "p", mode="auto")
    assert result.error["kind"] == "patch_incomplete"


def test_a_retry_keeps_its_own_input_through_a_compaction(synapse, model):
    model.script(call("give_up", reason="No."), call("give_up", reason="No."), say("Notes."))
    for piped in ("old diff", "new diff"):
        synapse.exec("review", "--session-id", "s", stdin=piped)
    synapse.ok("session", "compact", "s")
    synapse.resume("s")
    sent = model.requests[-1].last_message
    assert ("old diff" in sent, "new diff" in sent) == (False, True)


def test_read_only_outlasts_a_gate_whatever_is_saved(synapse, model, repo):
    for rule in ("write_file", "shell"):
        synapse.ok("permissions", "allow", rule)
    writes = calls(("write_file", {"path": "a", "content": ""}), ("shell", {"command": "touch a"}))
    model.script(call("ask_user", question="?"), writes, say("Done."))
    synapse.exec("task", "--read-only", "--pause-for-approval")
    assert synapse.resume("--last", "--answer", "yes").status == "completed"
    assert not (repo / "a").exists()


def test_compacting_uses_the_provider_of_the_sessions_agent(synapse, model, other):
    synapse.save("private", other.url)
    synapse.profile("discreet", "model: private:small")
    synapse.exec("task", "--agent", "discreet")
    synapse.ok("session", "compact", "last")
    assert (len(other.requests), model.requests) == (2, [])


def test_a_compaction_before_the_first_turn_is_paid_for(synapse, model):
    model.script(
        calls(READ),
        say("Done."),
        http(400, {"error": {"code": "context_length_exceeded"}}),
        say("Notes."),
    )
    synapse.exec("task")
    result = synapse.resume("--last", "more")
    assert (result.turns, result.usage["input_tokens"]) == (1, 200)
