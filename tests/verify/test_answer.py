import json

import pytest

from harness import call, chunk, say, stream
from harness.dialects import events_for


def test_an_answer_cut_by_length_is_continued_and_joined(synapse, model):
    model.script(say("The first ha", finish="length"), say("lf and the second."))
    ran = synapse.run("exec", "go")
    assert (ran.code, ran.stdout) == (0, "The first half and the second.\n")
    assert "cut off" in model.requests[1].last_message


def test_an_answer_that_is_always_cut_never_exits_0(synapse, model):
    model.script(say("and on", finish="length"))
    result = synapse.exec("go")
    assert (result.exit_code, result.error["kind"], result.answer) == (5, "output_cut", "")


def test_a_cut_answer_followed_by_nothing_never_exits_0(synapse, model):
    model.script(say("The first ha", finish="length"), say(""))
    result = synapse.exec("go")
    assert (result.exit_code, result.answer) == (1, "")


@pytest.mark.parametrize(
    "step", [say("Here is ho", finish="content_filter"), stream(chunk("stop", refusal="No."))]
)
def test_a_filter_or_refusal_fails_by_name(synapse, model, step):
    model.script(step)
    result = synapse.exec("go")
    assert (result.exit_code, result.error["kind"], result.answer) == (1, "refusal", "")


def test_an_empty_reply_is_asked_again(synapse, model):
    model.script(say(""), say("Done."))
    assert synapse.exec("go").answer == "Done."
    assert model.requests[1].messages[-2]["content"]


def test_only_empty_replies_fail_by_name(synapse, model):
    model.script(say(" \n"))
    result = synapse.exec("go")
    assert (result.exit_code, result.error["kind"]) == (1, "empty_reply")


CALL = '{"name": "shell", "arguments": {"command": "touch x"}}'
READ = call("read_file", path="README.md")


def test_an_empty_reply_does_not_make_a_cut_answer_start_again(agent, model):
    model.script(say("The first ha", finish="length"), say(""), say("lf."))
    assert agent.exec("go").answer == "The first half."
    assert "Continue exactly" in model.requests[2].last_message


def test_the_work_goes_on_after_each_announced_step(synapse, model):
    model.script(*[say("Let me read the file."), READ] * 5, say("It says hello."))
    ran = synapse.run("exec", "go")
    assert (ran.code, ran.stdout) == (0, "It says hello.\n")
    assert "Take that step now" in model.requests[1].last_message


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (say("Now I'll make the change."), "no_answer"),
        (say(f"<tool_call>{CALL}</tool_call>"), "call_as_text"),
        (say("Reading it.", finish="tool_calls"), "missing_call"),
    ],
)
def test_a_model_that_never_answers_fails_by_name(synapse, model, step, kind):
    model.script(step)
    result = synapse.exec("go")
    assert (result.exit_code, result.error["kind"], result.answer) == (1, kind, "")
    assert result.turns == 4
    assert "another model" in result.error["hint"]


def test_a_step_that_is_split_by_the_output_limit_is_not_joined_to_the_answer(agent, model):
    model.script(say("Let me re", finish="length"), say("ad it."), say("42"))
    assert agent.exec("go").answer == "42"


def test_a_doubtful_answer_stands_after_one_reminder(agent, model):
    answer = "I'll use a Counter:\n```python\nCounter(words)\n```"
    model.script(say(answer))
    result = agent.exec("How do I count words?")
    assert (result.exit_code, result.answer, result.turns) == (0, answer, 2)


def test_a_plan_that_was_asked_for_needs_no_reminder(agent, model):
    model.script(say("First I'll read the parser. Then I'll add the flag."))
    result = agent.exec("Plan how to add a flag.")
    assert (result.exit_code, result.turns) == (0, 1)


def test_an_answer_that_matches_the_schema_may_look_like_a_call(agent, model):
    model.script(say(CALL))
    result = agent.exec("go", output_schema={"type": "object"})
    assert (result.exit_code, result.output, result.turns) == (0, json.loads(CALL), 1)


@pytest.mark.parametrize(
    ("protocol", "path", "usual", "changed"),
    [
        ("anthropic", "/messages", '"end_turn"', '"tool_use"'),
        ("responses", "/responses", '"role"', '"phase": "commentary", "role"'),
        (
            "responses",
            "/responses",
            '"message", "role": "assistant", "content": []',
            '"function_call"',
        ),
    ],
)
def test_a_promised_call_that_is_missing_is_asked_for(
    agent, synapse, model, protocol, path, usual, changed
):
    synapse.env["SYNAPSE_PROTOCOL"] = protocol
    events = [json.dumps(event) for event in events_for(path, "On it.", [], "stop", "")]
    model.script(stream(*(event.replace(usual, changed) for event in events)), say("42"))
    assert agent.exec("go").answer == "42"
    assert b"none arrived" in model.requests[1].raw


def test_reminders_are_replayed_and_a_recorded_answer_stands(synapse, model):
    model.script(say("On it.", finish="tool_calls"), say("Let me read it."), READ, say("Finished."))
    synapse.ok("exec", "go", "--session-id", "s")
    log = synapse.data / "sessions" / "s.jsonl"
    log.write_text(log.read_text().replace("Finished.", "Now I'll fix it."))  # As in older logs.
    result = synapse.exec("s", command="replay")
    assert (result.exit_code, result.turns, result.differences) == (0, 4, [])
