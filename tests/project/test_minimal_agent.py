import sys

from harness import CHECKOUT, call, say


def test_the_hand_built_agent_uses_tools_and_meets_its_finish_condition(synapse, model, repo):
    model.script(
        call("read_file", path="README.md"),
        call("read_file", path="../outside"),
        say("Done."),
        call("write_file", path="NOTES.md", content="It says hello.\n"),
        say("Written."),
    )
    synapse.command = [sys.executable, CHECKOUT / "examples" / "minimal_agent.py"]
    ran = synapse.ok("write notes")
    assert (ran.stdout, (repo / "NOTES.md").read_text()) == ("Written.\n", "It says hello.\n")
    assert "hello" in model.results[0]
    assert model.results[1].startswith("Refused")
    assert "does not exist yet" in model.requests[3].last_message
