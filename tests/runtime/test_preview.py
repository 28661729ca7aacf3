import pytest

from harness import say


@pytest.fixture(autouse=True)
def _taught(synapse, repo):
    (repo / "AGENTS.md").write_text(f"规则 {synapse.env['SYNAPSE_API_KEY']}")
    synapse.ok("memory", "add", "A note.")
    synapse.ok("skill", "new", "job")


@pytest.mark.parametrize(
    "flags",
    [[], ["--read-only", "-f", "README.md"], ["--yolo", "--dry-run", "--max-turns", "1"]],
)
def test_dump_is_what_the_model_gets_and_sends_and_keeps_nothing(synapse, model, bubblewrap, flags):
    stored = synapse.stored()
    dump = synapse.json("prompt", "dump", "the task", *flags)
    assert (model.requests, synapse.stored()) == ([], stored)
    model.script(say("Done."))
    synapse.exec("the task", *flags)
    [request] = model.requests
    assert [m["content"] for m in request.messages] == [dump["system"], dump["messages"][0]["text"]]
    assert [tool["function"] for tool in request.body["tools"]] == dump["tools"]


def test_shape_accounts_for_every_byte(synapse):
    shape, dump = synapse.json("prompt", "shape", "go"), synapse.json("prompt", "dump", "go")
    parts = [part for part in shape["parts"] if part["kind"] != "tool"]
    kinds = ["system", "instructions", "memory", "skills", "environment", "task", "headings"]
    assert ([part["kind"] for part in parts], parts[1]["name"]) == (kinds, "AGENTS.md")
    text = dump["system"] + dump["messages"][0]["text"]
    assert sum(part["bytes"] for part in parts) == len(text.encode())
    assert "AGENTS.md" in synapse.ok("prompt", "shape").stdout


def test_it_works_before_there_is_a_provider(synapse):
    synapse.forget_provider()
    ran = synapse.ok("prompt", "dump")
    assert ("A note." in ran.stdout, "names no model" in ran.stderr) == (True, True)


def test_a_sub_agent_with_a_gate_is_shown_as_it_is_offered(synapse):
    synapse.profile("shipper", "gates: [{name: ship, ask: May I}]")
    assert "shipper" in str(synapse.json("prompt", "dump", "go", "--tool", "delegate")["tools"])
