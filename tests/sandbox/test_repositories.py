"""What the sandbox does about git directories, which git on the host will trust."""

import os

from harness import call, git, say


def test_a_new_git_or_synapse_folder_is_set_aside(synapse, tmp_path):
    synapse.cwd = tmp_path / "plain"
    synapse.cwd.mkdir()
    [told] = synapse.shell("git init -q; mkdir .synapse")
    assert "may not create .git" in told
    assert len(synapse.result.denials) == 2
    names = sorted(name.rpartition("-")[0] for name in os.listdir(synapse.cwd))
    assert names == [".git.refused", ".synapse.refused"]


def test_no_nested_repository_is_left_for_git_on_the_host_to_enter(synapse, repo):
    commit = git(repo, "rev-parse", "HEAD").strip()
    for name in ("empty", "missing"):
        git(repo, "update-index", "--add", "--cacheinfo", f"160000,{commit},{name}")
    (repo / "empty").mkdir()
    told = synapse.shell("git init -q empty", "git init -q missing; git init -q node_modules/a")
    assert "Read-only" in told[0]
    assert list(repo.rglob(".git")) == [repo / ".git"]
    assert sum("may not create .git" in warning for warning in synapse.result.warnings) == 2


def test_a_repository_that_an_approved_command_made_is_left_alone(synapse, model, repo):
    model.script(say("Done."), call("shell", command="git init -q sub"), say("Done."))
    assert synapse.exec("go", "--allow", "shell", "--check", "test -d sub/.git").exit_code == 0
    assert (repo / "sub" / ".git").is_dir()


def test_git_works_without_the_credentials_in_its_config(synapse, repo):
    git(repo, "remote", "add", "origin", "https://user:canary@host.invalid/a.git")
    config, remote = synapse.shell("cat .git/config", "git remote get-url origin")
    assert ("canary" in config, "host.invalid/a.git" in remote) == (False, True)


def test_a_nested_repository_and_a_linked_hook_cannot_be_changed_or_moved(synapse, repo):
    git(repo, "init", "-q", "a/nested")
    (repo / "hook.sh").touch()
    (repo / ".git" / "hooks" / "pre-commit").symlink_to("../../hook.sh")
    told = synapse.shell("touch a/nested/.git/x", "mv a b", "echo x > hook.sh", "touch a/nested/y")
    assert [text == "[exit code 0]" for text in told] == [False, False, False, True]


def test_credentials_beside_the_config_are_masked(synapse, repo):
    git(repo, "config", "include.path", "auth")
    for name in ("auth", ".git-credentials"):
        (repo / ".git" / name).write_text("# canary\n")
    assert synapse.shell("grep -r canary .git") == ["[exit code 1]"]


def test_a_worktree_that_the_user_adds_meanwhile_is_left_alone(synapse, repo):
    def after_adding(handler):
        git(repo, "worktree", "add", "-q", "side")
        call("shell", command="mkdir copy; cp side/.git copy; git init -q made")(handler)

    synapse.play(call("shell", command="true"), after_adding)
    assert sorted(repo.glob("*/.git")) == [repo / "side" / ".git"]
    assert "made" not in git(repo, "status", "--short")
