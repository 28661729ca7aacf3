import pytest

from harness import call, say
from synapse.session.log import SessionLog


def test_the_log_holds_all_that_the_model_was_sent(synapse, model, repo):
    synapse.play(call("read_file", path="README.md"), flags=["--check", "true"])
    header, run, prefix, *rest, result = synapse.session(synapse.result.session_id)
    messages = [record for record in rest if record["type"] == "message"]
    assert (header["type"], header["version"], header["workspace"]) == ("session", 1, str(repo))
    assert (run["prompt"], run["safeguards"]["checks"]) == ("task", ["true"])
    system, *sent = model.requests[-1].messages
    assert prefix["system"] == system["content"]
    assert prefix["tools"] == [tool["function"] for tool in model.requests[-1].body["tools"]]
    assert [(m["role"], m["text"]) for m in messages] == [
        *((m["role"], m["content"] or "") for m in sent),
        ("assistant", "Done."),
    ]
    assert messages[1]["calls"][0]["id"] == messages[2]["call_id"]
    assert (result["type"], result["status"]) == ("result", "completed")


def test_a_run_without_long_output_leaves_only_its_logs(synapse):
    synapse.shell("true")
    assert list((synapse.data / "runs").iterdir()) == []


@pytest.fixture
def log(synapse, model):
    model.script(say("Done."))
    synapse.exec("first task", "--session-id", "s")
    return synapse.data / "sessions" / "s.jsonl"


def test_a_log_that_an_editor_saved_or_a_later_release_added_to_resumes(synapse, model, log):
    text = log.read_text() + '\n{"type": "from the future"}'
    log.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert synapse.json("session", "list")[0]["status"] == "completed"
    assert synapse.resume("s", "more").status == "completed"
    assert "first task" in model.requests[-1].messages[1]["content"]
    assert len(synapse.json("session", "show", "s")["runs"]) == 2


def test_a_log_that_is_cut_anywhere_opens_with_its_whole_records(log):
    data = log.read_bytes()
    for size in range(0, len(data), 37):
        log.write_bytes(data[:size])
        with SessionLog("s", log) as opened:
            assert len(opened.state.records) == data[: size + 1].count(b"\n")
            assert log.read_bytes() == data[: data[: size + 1].rfind(b"\n") + 1]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"version": 1', '"version": 2', "line 1: it has version 2"),
        ('{"type": "prefix"', "oops", "line 3: it is not JSON"),
        ('"checks": []', '"checks": 7', "line 2: safeguards.checks"),
    ],
)
def test_a_damaged_log_is_named_and_left_alone(synapse, log, old, new, reason):
    log.write_text(text := log.read_text().replace(old, new, 1))
    result = synapse.resume("s")
    assert (result.error["kind"], log.read_text()) == ("bad_session", text)
    assert reason in result.error["message"]
    synapse.ok("session", "remove", "s")
    assert synapse.json("session", "list") == []
