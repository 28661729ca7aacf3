import shutil

import pytest

from harness import call, say


def test_saved_rules_are_shown_explained_enforced_and_removed(synapse, repo):
    synapse.ok("permissions", "deny", "shell(touch b*)")
    synapse.ok("permissions", "ask", "write_file(*.md)")
    synapse.ok("permissions", "allow", "shell(touch *)")
    assert synapse.json("permissions")["deny"] == ["shell(touch b*)"]
    explained = synapse.json("permissions", "explain", "shell", "touch a && touch b")
    assert (explained["decision"], explained["rule"]) == ("deny", "shell(touch b*)")
    assert synapse.json("permissions", "explain", "edit_file", "a.md")["decision"] == "ask"
    assert synapse.json("permissions", "explain", "read_file", "../a")["decision"] == "deny"

    synapse.shell("touch a", "touch b", mode="ask")
    assert [change["path"] for change in synapse.result.changes] == ["a"]
    assert [record["rule"] for record in synapse.audit if "rule" in record] == [
        "shell(touch *)",
        "shell(touch b*)",
    ]
    synapse.ok("permissions", "remove", "shell(touch b*)")
    assert synapse.json("permissions", "explain", "shell", "touch b")["decision"] == "allow"
    assert synapse.run("permissions", "remove", "shell(touch b*)").code == 2


def test_an_allow_rule_that_a_deny_rule_beats_is_a_warning(synapse):
    synapse.ok("permissions", "deny", "shell")
    assert "which win" in synapse.ok("permissions", "allow", "shell").stderr


def test_what_an_allow_rule_does_not_cover_still_needs_approval(synapse, model, repo):
    model.script(call("shell", command="ls; touch a"), say("Done."))
    assert synapse.exec("go", "--allow", "shell(ls*)").error["kind"] == "needs_approval"
    assert "shell" in model.requests[0].tools
    assert not (repo / "a").exists()


@pytest.mark.parametrize("mode", ["ask", "auto", "full-access"])
def test_a_denied_path_is_closed_to_every_file_tool(synapse, repo, mode):
    (repo / "private").mkdir()
    (repo / "private" / "a.txt").write_text("canary\n")
    (repo / "alias").symlink_to("private")
    told = synapse.play(
        call("read_file", path="alias/a.txt"),
        call("grep", pattern="can.ry"),
        call("glob", pattern="*.txt"),
        call("edit_file", path="private/a.txt", old_string="canari", new_string=""),
        mode=mode,
        flags=["--deny", "read_file(private/**)"],
    )
    assert "canary" not in "".join(told)
    assert told[2] == "No files match."
    assert len(synapse.result.denials) == 2


def test_with_the_shell_denied_auto_needs_no_sandbox(synapse, model, repo, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))
    synapse.env["PATH"] = str(tmp_path / "bin")
    writes = call("write_file", path="a", content=""), call("shell", command=": > b")
    synapse.play(*writes, flags=["--deny", "shell"])
    assert synapse.result.changes == [{"path": "a", "kind": "added"}]
    assert (synapse.result.sandbox, "shell" in model.requests[0].tools) == (None, False)


def test_a_bad_rule_is_refused_wherever_it_is_written(synapse, model):
    assert "Did you mean shell?" in synapse.exec("go", "--deny", "shel(rm*)").error["hint"]
    assert synapse.run("permissions", "deny", "shel").code == 2
    synapse.data.mkdir(exist_ok=True)
    (synapse.data / "config.toml").write_text('[permissions]\ndeny = ["Bash"]\n')
    assert "permissions.deny.0" in synapse.exec("go").error["message"]
    assert model.requests == []
