import itertools

from harness import call, calls, git, say


def test_first_message_says_what_the_model_would_have_to_find_out(synapse, model, repo):
    (repo / "src").mkdir()
    (repo / "README.md").write_text("changed\n")
    model.script(say("Done."))
    synapse.exec("fix it", "--check", "true", "--max-turns", "7", mode="auto")
    first = model.requests[0].last_message
    commit = git(repo, "rev-parse", "HEAD")[:8]
    for fact in ("Linux", str(repo), f"main at {commit}", "M README.md", "README.md, src/"):
        assert fact in first
    for fact in ("Mode: auto", "must pass: true", "7 turns"):
        assert fact in first
    assert first.endswith("<task>\nfix it\n</task>")


def test_first_request_is_small(synapse, model):
    synapse.play()
    [request] = model.requests
    assert set(request.tools) == {
        *("shell", "read_file", "write_file", "edit_file", "glob", "grep", "git", "give_up"),
        *("remember", "job"),
    }
    assert len(request.raw) <= 5500


def test_first_request_stays_small_with_a_toolchain_and_apply_patch(synapse, model, repo):
    for name in ("pyproject.toml", "pytest.ini", "app.py"):
        (repo / name).touch()
    synapse.play(flags=["-m", "gpt-5-codex"])
    [request] = model.requests
    assert "apply_patch" in request.tools
    assert "pytest" in request.last_message
    assert len(request.raw) <= 5500


def test_each_request_extends_the_last_byte_for_byte(synapse, model, repo):
    steps = []
    for number in range(7):
        steps += [
            call("write_file", path="AGENTS.md", content=f"Rule {number} é\u2028"),
            call("shell", command="seq 20000; exit 1"),
            calls(("grep", {"pattern": "Rule"}), ("nonsense", '{"half')),
            say("Done?") if number < 3 else call("read_file", path="AGENTS.md"),
        ]
    model.script(*steps, call("write_file", path="ok", content=""), say("Done."))
    result = synapse.exec("go", "--check", "test -e ok", mode="auto")
    assert (result.status, result.turns, len(model.requests)) == ("completed", 30, 30)
    for earlier, later in itertools.pairwise(model.requests):
        assert earlier.raw.endswith(b"]}")
        assert later.raw.startswith(earlier.raw[:-2] + b",")


def test_giving_up_is_blocked_and_later_calls_do_not_run(synapse, model, repo):
    late = ("write_file", {"path": "late", "content": ""})
    model.script(calls(("give_up", {"reason": "No database."}), late))
    result = synapse.exec("go", mode="auto")
    assert (result.exit_code, result.error["kind"], result.answer) == (4, "gave_up", "")
    assert "No database." in result.error["message"]
    assert not (repo / "late").exists()
    answered = [r["tool"] for r in synapse.session(result.session_id) if r.get("role") == "tool"]
    assert answered == ["give_up", "write_file"]


def test_usage_is_summed_over_turns(synapse, model):
    synapse.play(call("glob", pattern="*"))
    assert synapse.result.usage == {
        "input_tokens": 200,
        "cached_tokens": 0,
        "output_tokens": 20,
        "cost_usd": None,
    }
