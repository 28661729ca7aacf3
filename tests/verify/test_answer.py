import pytest

from harness import chunk, say, stream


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
