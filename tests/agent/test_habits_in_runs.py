"""Calls in other agents' habits, in whole runs."""

import json
import shutil

import pytest

from harness import call, calls, say

PATCH = "*** Begin Patch\n*** Add File: new.txt\n+one\n*** End Patch\n"
HEREDOC = f"apply_patch <<'EOF'\n{PATCH}EOF"


def test_claude_codes_calls_work_at_the_first_try(synapse, repo):
    (repo / "src").mkdir()
    edits = [{"old_string": "b", "new_string": "B"}, {"old_string": "B", "new_string": "Two"}]
    told = synapse.play(
        call("Write", file_path=str(repo / "src/a.txt"), content="a\nb\nc\nd\n"),
        call("MultiEdit", file_path="src/a.txt", edits=edits),
        call("Edit", file_path="src/a.txt", old_string="d", new_string="4"),
        call("Read", file_path="src/a.txt", offset=2, limit=1),
        call("Grep", pattern="two", glob="*.txt", **{"-i": True, "-n": True, "-C": 1}),
        call("Grep", pattern="Two", output_mode="files_with_matches"),
        call("LS", path="."),
        call("Bash", command="echo hi", description="Greet", timeout=120000),
        call("Bash", command="true", run_in_background=True),
        call("TaskOutput", block=True),
    )
    assert (repo / "src/a.txt").read_text() == "a\nTwo\nc\n4\n"
    assert told[3].startswith("2\tTwo")
    assert [line[-1] for line in told[4].splitlines()] == ["a", "o", "c"]
    assert told[5] == "src/a.txt"
    assert told[6].split() == ["README.md", "src/"]
    assert told[7] == "hi\n[exit code 0]"
    assert "[exit code 0]" in told[9]


def test_codexs_calls_work_at_the_first_try(synapse, repo):
    for name in "abc":
        (repo / name).mkdir()
    told = synapse.play(
        call("apply_patch", input=PATCH),
        call("shell", command=["apply_patch", PATCH], workdir="a"),
        call("shell", command=["bash", "-lc", f"cd b && {HEREDOC}"]),
        call("exec_command", cmd="cat new.txt ../b/new.txt ../new.txt", workdir="a"),
        call("shell", command=["sleep", "9"], timeout_ms=50),
    )
    assert told[3] == "one\none\none\n[exit code 0]"
    assert "Timed out after 0.05 s" in told[4]


def test_a_patch_with_crlf_line_ends_applies_from_the_shell_too(agent, repo):
    agent.play(call("bash", command=f"{HEREDOC}\n\n".replace("\n", "\r\n")), mode="full-access")
    assert (repo / "new.txt").read_bytes() == b"one\n"


def test_slips_in_json_are_forgiven_and_the_model_sees_what_it_sent(agent, model, repo):
    told = agent.play(
        calls(("write_file", '{"path": "a.py", "content": "1\n2\n"}')),
        calls(("read_file", json.dumps('{"path": "a.py"}'))),
        call("git", action="status", paths='["a.py"]'),
        mode="full-access",
    )
    assert told[1] == "1\t1\n2\t2"
    assert "?? a.py" in told[2]
    [sent_back] = model.requests[1].messages[-2]["tool_calls"]
    assert json.loads(sent_back["function"]["arguments"])["content"] == "1\n2\n"


def test_an_append_is_not_taken_for_a_write(agent, repo):
    step = call("Write", file_path="README.md", content="more\n", append=True)
    assert "there is no argument `append`" in agent.play(step, mode="full-access")[0]
    assert (repo / "README.md").read_text() == "hello\n"


def test_rules_and_the_audit_know_a_call_by_the_real_tool(synapse, repo):
    rules = ["--deny", "shell(git push*)", "--deny", "edit_file(new.txt)"]
    allowed = ["--allow", "shell(echo *)", "--allow", "shell(git *)"]
    told = synapse.play(
        call("Bash", command=["bash", "-lc", "git push"]),
        call("shell", cmd=["env", "git", "push"]),
        call("Write", file_path="new.txt", content=""),
        call("shell", command=HEREDOC),
        call("shell", command=["bash", "-lc", "echo hi"]),
        mode="ask",
        flags=[*rules, *allowed],
    )
    tools = ["shell", "shell", "write_file", "apply_patch"]
    assert [denial["tool"] for denial in synapse.result.denials] == tools
    assert {each["tool"] for each in synapse.audit if "tool" in each} == set(tools)
    assert told[4] == "hi\n[exit code 0]"
    assert not (repo / "new.txt").exists()


def test_a_result_pairs_with_the_call_as_it_was_written(agent, model, protocol):
    model.script(call("Read", file_path="README.md"), say("Done."))
    assert agent.exec("task").status == "completed"
    sent = json.dumps(model.requests[1].body)
    assert sent.count('"name": "Read"') == (2 if protocol == "gemini" else 1)
    assert "file_path" in sent
    assert "1\\thello" in sent


def test_translated_reads_run_side_by_side(synapse, model):
    model.script(calls(("Read", {"file_path": "README.md"}), ("LS", {})), say("Done."))
    events = map(json.loads, synapse.ok("exec", "go", "--jsonl").stdout.splitlines())
    steps = [event["type"] for event in events if event["type"].startswith("tool.")]
    assert steps == 2 * ["tool.started"] + 2 * ["tool.finished"]


def test_a_translated_call_pauses_and_is_approved_or_rejected(synapse, model, repo):
    touches = [call("Bash", command=["touch", name], timeout=9000) for name in "ab"]
    model.script(*touches, say("Done."))
    paused = synapse.exec("task", "--pause-for-approval")
    assert (paused.pending["tool"], paused.pending["summary"]) == ("shell", "touch a")
    assert synapse.resume("--last", "--approve", "--pause-for-approval").status == "paused"
    ended = synapse.resume("--last", "--reject")
    assert [denial["tool"] for denial in ended.denials] == ["shell"]
    assert [(repo / name).exists() for name in "ab"] == [True, False]


@pytest.mark.slow
def test_a_gate_binds_and_stays_passed_under_other_names(synapse, model, repo):
    synapse.profile("careful", "gates:\n  - {name: plan, ask: May I, before: [write_file]}")
    write = call("Write", file_path="new.txt", content="")
    gate = call("functions.gate", name="plan", summary="s")
    model.script(write, call("shell", command=HEREDOC), gate, call("ask_user", question="?"))
    synapse.exec("task", "--agent", "careful", "--pause-for-approval", mode="full-access")
    assert all("Call gate with the name plan" in told for told in model.results)
    synapse.resume("--last", "--approve", "--pause-for-approval", mode="full-access")
    model.script(write, say("Done."))
    assert synapse.resume("--last", "--answer", "a", mode="full-access").status == "completed"
    assert (repo / "new.txt").exists()


@pytest.mark.slow
def test_a_replay_aims_translated_calls_at_its_own_workspace(synapse, repo):
    elsewhere = shutil.copytree(repo, repo.parent / "elsewhere")
    synapse.play(
        call("Write", file_path=str(repo / "a.txt"), content="a"),
        call("shell", command=HEREDOC.replace("new.txt", str(repo / "new.txt"))),
    )
    synapse.cwd = elsewhere
    replayed = synapse.exec(synapse.result.session_id, mode="auto", command="replay")
    assert replayed.denials == []
    assert (elsewhere / "a.txt").exists()
    assert (elsewhere / "new.txt").exists()


def test_a_patch_and_the_commands_around_it_are_each_decided_and_run_in_order(synapse, repo):
    failing = HEREDOC.replace("Add File: new", "Update File: absent")
    told = synapse.play(
        call("shell", command=f"echo first\n{HEREDOC}\ncat new.txt"),
        call("shell", command=f"{failing}\ntouch made"),
        call("shell", command=f"{HEREDOC}\nrm new.txt"),
        mode="full-access",
        flags=["--deny", "shell(rm *)"],
    )
    assert told[0] == "first\n[exit code 0]\nCreated new.txt.\none\n[exit code 0]"
    assert told[1].endswith("[The patch was not applied, so nothing after it was run.]")
    assert told[2].startswith("Replaced new.txt.\nRefused")
    assert [change["path"] for change in synapse.result.changes] == ["new.txt"]
    decided = [row["tool"] for row in synapse.audit if row["action"] == "tool.permission_decision"]
    assert decided == ["shell", "apply_patch", "shell", "apply_patch", "apply_patch", "shell"]


def test_a_run_that_can_pause_asks_for_a_patch_on_its_own(synapse, model, repo):
    model.script(call("shell", command=f"{HEREDOC}\nmake"), say("Done."))
    ran = synapse.ok("exec", "go", "--pause-for-approval")
    assert "shell apply_patch <<'EOF' … EOF make → Not run" in ran.stderr
    assert "with the apply_patch tool" in model.results[0]
    assert not (repo / "new.txt").exists()
