from harness import call, say


def test_a_run_that_changed_nothing_is_reminded_once_and_exits_3(synapse, model):
    model.script(call("shell", command="touch a; rm a; touch README.md"), say("Done."))
    result = synapse.exec("go", "--require-changes", "--check", "touch by-the-check", mode="auto")
    assert (result.exit_code, result.error["kind"], result.turns) == (3, "no_changes", 3)


def test_a_change_after_the_reminder_counts(synapse, model):
    synapse.play(
        say("Done."), call("write_file", path="a", content=""), flags=["--require-changes"]
    )
    assert "No file has changed" in model.requests[1].last_message
