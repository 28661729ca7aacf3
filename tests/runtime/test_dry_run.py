"""`--dry-run`."""

import pytest

from harness import call, git, say, tree

pytestmark = pytest.mark.usefixtures("bubblewrap")


def test_tools_shell_and_checks_share_a_copy_at_the_workspaces_path(
    synapse, repo, backend, tmp_path
):
    before = tree(repo)
    told = synapse.play(
        call("write_file", path=str(repo / "a"), content="by tool\n"),
        call("shell", command="pwd; cat a; echo by shell > README.md"),
        call("grep", pattern="by shell"),
        call("git", action="status"),
        call("git", action="commit", message="m"),
        flags=["--dry-run", "--check", "grep shell README.md", "--patch", tmp_path / "p"],
    )
    assert f"{repo}\nby tool" in told[1]
    assert ("README.md:1" in told[2], "README.md" in told[3], "Refused" in told[4]) == (True,) * 3
    assert "private" not in "".join(told) + synapse.result.stderr
    assert [change["path"] for change in synapse.result.changes] == ["README.md", "a"]
    assert (tree(repo), list((synapse.data / "runs").iterdir())) == (before, [])
    git(repo, "apply", tmp_path / "p")
    assert (repo / "a").read_text() == "by tool\n"


def test_no_link_and_no_mode_reaches_the_real_tree(synapse, repo):
    (repo / "link").symlink_to(repo / "README.md")
    (repo / ".env").write_text("TOKEN=abcdefgh12345678\n")
    before = tree(repo)
    told = synapse.play(
        call("write_file", path="link", content="by tool\n"),
        call("shell", command="echo by shell >> link; cat README.md .env; touch .git/x"),
        mode="full-access",
        flags=["--dry-run"],
    )
    assert "by tool\nby shell" in told[1]
    assert "abcdefgh" not in told[1]
    assert (tree(repo), synapse.result.sandbox) == (before, "bubblewrap")
    assert not (repo / ".git" / "x").exists()


def test_ignored_folders_can_be_used_but_not_written_through(synapse, repo):
    (repo / ".gitignore").write_text("node_modules\nbuild\n")
    for folder, size in (("node_modules", 2100), ("build", 1)):
        (repo / folder).mkdir()
        for number in range(size):
            (repo / folder / str(number)).write_text(folder)
    before = tree(repo)
    command = "cat node_modules/0; echo x > node_modules/0; echo rebuilt > build/0; cat build/0"
    [told] = synapse.shell(command, flags=["--dry-run"])
    assert ("Read-only" in told, "rebuilt" in told, "node_modules" in told) == (True,) * 3
    assert tree(repo) == before


def test_rules_and_protected_paths_bind_in_the_copy(synapse, repo):
    flags = ["--dry-run", "--protect", "README.md", "--deny", f"write_file({repo}/a)"]
    write = call("write_file", path="a", content="")
    told = synapse.play(write, call("shell", command="echo x > README.md"), flags=flags)
    assert ("Refused" in told[0], "Read-only" in told[1], synapse.result.changes) == (
        True,
        True,
        [],
    )


def test_a_killed_dry_run_leaves_the_tree_and_goes_on_as_one(synapse, model, repo):
    before = tree(repo)
    synapse.kill_in("echo x > README.md", "--dry-run")
    assert tree(repo) == before
    model.script(call("shell", command="cat README.md"), say("Done."))
    result = synapse.resume("--last", mode="auto")
    assert model.results[-1].startswith("x\n")
    assert (result.dry_run, "continues as a dry run" in result.stderr) == (True, True)
    assert ([c["path"] for c in result.changes], tree(repo)) == (["README.md", "busy"], before)
    assert synapse.json("session", "rewind", "last")["changes"] == []


def test_a_retry_without_the_flag_is_real(synapse, model, repo):
    flags = ("task", "--session-id", "s", "--max-turns", "1")
    model.script(call("write_file", path="a", content=""))
    assert synapse.exec(*flags, "--dry-run", mode="auto").dry_run
    assert (synapse.exec(*flags, mode="auto").dry_run, (repo / "a").exists()) == (False, True)
