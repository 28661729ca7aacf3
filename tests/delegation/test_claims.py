from harness import call, calls, once, say

TEAM = ["--tool", "delegate"]
BOTH = calls(*(("delegate", {"agent": "implementer", "task": task}) for task in ("one", "two")))


def write(text):
    return call("write_file", path="shared.txt", content=text)


def test_a_file_that_a_running_agent_wrote_is_refused_to_another(synapse, model, repo):
    model.script(BOTH, say("Done."))
    model.script_for("one", write("1"), once(lambda: len(model.asked("two")) == 2, say("Wrote.")))
    model.script_for("two", once(lambda: len(model.asked("one")) == 2, write("2")), say("No."))
    result = synapse.exec("lead", *TEAM, mode="full-access")
    assert "being written by implementer-1" in result.denials[0]["reason"]
    assert (repo / "shared.txt").read_text() == "1"
    assert ["Changed: shared.txt" in text for text in model.results] == [True, False]


def test_what_another_wrote_is_replaced_only_after_reading_it(synapse, model, repo):
    start = call("delegate", agent="implementer", task="one")
    model.script_for("one", write("1"), say("Wrote."))
    steps = start, write("2"), call("read_file", path="shared.txt"), write("3")
    told = synapse.play(*steps, mode="full-access", flags=TEAM)
    assert "implementer-1 has changed shared.txt" in told[1]
    assert (repo / "shared.txt").read_text() == "3"
    assert [text for text in synapse.result.warnings if "both" in text] == []


def test_what_another_wrote_may_be_patched_but_not_deleted_unread(synapse, model, repo):
    def patch(text):
        return call("apply_patch", input=f"*** Begin Patch\n{text}\n*** End Patch")

    start = call("delegate", agent="implementer", task="one")
    model.script_for("one", write("1"), say("Wrote."))
    steps = patch("*** Delete File: shared.txt"), patch("*** Update File: shared.txt\n-1\n+2")
    told = synapse.play(start, *steps, mode="full-access", flags=TEAM)
    assert "implementer-1 has changed shared.txt" in told[1]
    assert (repo / "shared.txt").read_text() == "2"


def test_a_clash_of_commands_is_told_and_separate_files_are_not(synapse, model, bubblewrap):
    def shell(number):
        return call("shell", command=f"echo {number} > shared.txt; touch own-{number}")

    model.script(BOTH, say("Done."))
    model.script_for("one", shell(1), once(lambda: len(model.asked("two")) == 2, say("Wrote.")))
    model.script_for("two", once(lambda: len(model.asked("one")) == 2, shell(2)), say("Wrote."))
    result = synapse.exec("lead", *TEAM, mode="auto")
    assert result.warnings == ["shared.txt was changed by both implementer-1 and implementer-2."]
    assert result.warnings[0] in model.asked("two")[-1].last_message


def test_a_command_that_overwrites_a_write_made_while_it_ran_is_a_clash(synapse, model, repo):
    wait = "touch begun; until [ -e shared.txt ]; do sleep 0.02; done; sleep 0.5"
    model.script(BOTH, say("Done."))
    model.script_for("one", call("shell", command=f"{wait}; echo one > shared.txt"), say("Wrote."))
    has_ended = once(lambda: len(model.asked("one")) == 2, say("Wrote."))
    model.script_for("two", once((repo / "begun").exists, write("2")), has_ended)
    assert "shared.txt was changed by both" in synapse.exec("lead", *TEAM, mode="auto").warnings[0]
