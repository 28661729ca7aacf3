import shutil

import pytest

from harness import git


@pytest.mark.parametrize("kind", ["repository", "sha256", "plain folder"])
def test_changes_are_the_runs_own_by_whatever_means(synapse, repo, kind):
    shutil.rmtree(repo / ".git")
    for name in ("edited", "deleted", "touched", "made-executable", "users-work"):
        (repo / name).write_text("old\n")
    (repo / ".gitignore").write_text("*.log\n")
    if kind != "plain folder":
        git(repo, "init", "-q", f"--object-format={'sha256' if kind == 'sha256' else 'sha1'}")
        git(repo, "add", ".")
    (repo / "users-work").write_text("uncommitted\n")
    synapse.shell(
        "echo new > edited; rm deleted; chmod +x made-executable; touch a.log",
        "echo old > touched; touch users-work; mkdir d; ln -s nowhere 'd/a link'",
    )
    assert {change["path"]: change["kind"] for change in synapse.result.changes} == {
        "d/a link": "added",
        "deleted": "deleted",
        "edited": "modified",
        "made-executable": "modified",
    }


def test_ignoring_a_file_does_not_hide_a_change_to_it(synapse):
    synapse.shell("echo README.md > .gitignore; echo more >> README.md")
    assert {"path": "README.md", "kind": "modified"} in synapse.result.changes


def test_an_ignore_file_that_hides_itself_is_reported_except_in_a_new_cache(synapse, repo):
    (repo / "tests").mkdir()
    (repo / "tests" / "test_a.py").touch()
    hide = "echo '*' > {}/.gitignore"
    synapse.shell(hide.format("tests"), "mkdir cache; touch cache/a", hide.format("cache"))
    assert synapse.result.changes == [{"path": "tests/.gitignore", "kind": "added"}]
