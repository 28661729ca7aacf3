import json

import pytest

from harness import KEY, call, calls, say


def test_an_unknown_tool_is_answered_with_the_real_ones(synapse):
    [told] = synapse.play(call("read_fil", path="README.md"))
    assert "Did you mean read_file?" in told
    assert "glob" in told


@pytest.mark.parametrize(
    ("arguments", "lesson"),
    [
        ({"file": "a"}, "there is no argument `file`"),
        ({}, "`path` is missing"),
        ({"path": "a", "limit": "many"}, "`limit`: Input should be a valid integer"),
        ({"path": "a\0b"}, "NUL"),
        ("[1]", "object"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=["unknown", "missing", "type", "nul", "array", "nested"],
)
def test_a_bad_argument_is_named_with_the_right_form(agent, arguments, lesson):
    [told] = agent.play(calls(("read_file", arguments)))
    assert lesson in told
    assert "read_file(path, offset?, limit?" in told


def test_half_a_json_string_is_not_run_and_later_requests_stay_valid(synapse, model, repo):
    [told] = synapse.play(calls(("write_file", '{"path": "a", "content": "ha')))
    assert "not valid JSON" in told
    assert not (repo / "a").exists()
    [sent_back] = model.requests[1].messages[-2]["tool_calls"]
    assert json.loads(sent_back["function"]["arguments"]) == {}


def test_calls_in_one_reply_act_and_answer_in_order(synapse):
    told = synapse.play(
        calls(
            ("read_file", {"path": "README.md"}),
            ("glob", {"pattern": "*.md"}),
            ("write_file", {"path": "README.md", "content": "new\n"}),
            ("read_file", {"path": "README.md"}),
        )
    )
    assert told == ["1\thello", "README.md", "Replaced README.md.", "1\tnew"]


def test_secret_values_reach_neither_the_model_nor_any_log(synapse, model, repo):
    token = synapse.env["GITHUB_TOKEN"] = "ghp_0123456789abcdef"
    (repo / "notes").write_text(f"{KEY} {token}\n")
    model.script(call("read_file", path="notes"), call("shell", command="cat notes"), say(KEY))
    ran = synapse.run("exec", "go", "--yolo", "--jsonl", "-v", stdin=f"log: {token}")
    assert "[REDACTED:GITHUB_TOKEN]" in model.results[1]
    stored = "".join(path.read_text() for path in synapse.data.rglob("*") if path.is_file())
    for text in (ran.stdout, ran.stderr, stored, model.requests[-1].raw.decode()):
        assert KEY not in text
        assert token not in text


def test_calls_that_only_read_run_side_by_side(synapse, model):
    reads = ("read_file", {"path": "README.md"}), ("glob", {"pattern": "*"})
    model.script(calls(*reads, ("grep", {"pattern": "h"})), say("Done."))
    types = [
        json.loads(line)["type"] for line in synapse.ok("exec", "go", "--jsonl").stdout.splitlines()
    ]
    steps = [kind for kind in types if kind.startswith("tool.")]
    assert steps == 3 * ["tool.started"] + 3 * ["tool.finished"]


def test_a_call_that_fails_in_its_preview_is_audited(synapse):
    edit = call("edit_file", path="README.md", old_string="absent", new_string="x")
    synapse.play(edit, mode="ask", flags=["--pause-for-approval"])
    assert [each["action"] for each in synapse.audit if "tool" in each] == ["tool.invalid_call"]
