"""What commands do with git, but may not give the user's repository."""

import pytest

from harness import call, git, say, tree

OK = "[exit code 0]"
EDIT_AND_COMMIT = "echo new > README.md; git commit -qam mine"


def git_data(repo):
    """Everything in the git directory, but the index, which `git status` rewrites."""
    files = tree(repo / ".git")
    del files["index"]
    return files, git(repo, "ls-files", "--stage")


def stage(name, mode="100644", object_id="$(echo forged | git hash-object -w --stdin)"):
    return f"git update-index --add --cacheinfo {mode},{object_id},{name}"


@pytest.mark.parametrize(
    "flags",
    [["--deny", "git(commit)"], ["--deny", "git"], ["--dry-run"], ["--read-only"]],
    ids=" ".join,
)
def test_rules_and_modes_bind_all_that_is_carried_back(synapse, repo, flags):
    before = git_data(repo)
    staged, branched, committed, log = synapse.shell(
        "touch n; git add n; git stash -q; git stash pop -q; git status -s",
        "git checkout -qb fix",
        EDIT_AND_COMMIT,
        "git log --format=%d; git status -s",
        flags=flags,
    )
    assert git_data(repo) == before
    assert synapse.result.commits == []
    if flags != ["--read-only"]:
        assert log == f" (HEAD -> fix, main)\n M README.md\nA  n\n{OK}"
        assert staged == f"A  n\n{OK}"
        assert "only in the sandbox" in branched
        assert "git's refs and index were put back" in committed
        assert len(synapse.result.denials) == 1


@pytest.mark.slow
def test_the_tool_does_not_commit_while_the_shell_is_on_a_private_branch(synapse, repo):
    steps = (
        call("shell", command="git checkout -qb fix; touch a"),
        call("git", action="commit", message="m"),
    )
    told = synapse.play(*steps, flags=["--attempts", "1", "--check", "true"])
    assert "the shell's HEAD is not the user's" in told[1]
    assert synapse.result.commits == []


@pytest.mark.slow
def test_a_gate_binds_a_commit_in_the_shell(synapse, model, repo):
    profile = synapse.data / "agents" / "careful.md"
    profile.parent.mkdir(parents=True)
    gates = 'gates: [{name: ship, ask: "Ship?", before: ["git(commit)"]}]'
    profile.write_text(f"---\ndescription: d\n{gates}\n---\nBe careful.\n")
    commit = call("shell", command=EDIT_AND_COMMIT)
    model.script(commit, call("gate", name="ship", summary="s"), commit, say("Done."))
    paused = synapse.exec("task", "--agent", "careful", "--pause-for-approval", mode="auto")
    assert "Call gate with the name ship first" in model.results[0]
    assert (paused.status, paused.commits) == ("paused", [])
    result = synapse.resume(paused.session_id, "--approve", mode="auto")
    assert result.commits == git(repo, "rev-parse", "HEAD").split()


@pytest.mark.slow
def test_a_sub_agent_without_the_git_tool_cannot_commit(synapse, model, repo):
    profile = synapse.data / "agents" / "plain.md"
    profile.parent.mkdir(parents=True)
    profile.write_text("---\ndescription: d\ntools: shell, write_file\n---\nWork.\n")
    commit = call("shell", command=EDIT_AND_COMMIT)
    model.script(
        call("delegate", agent="plain", task="t"), commit, say("No."), commit, say("Done.")
    )
    result = synapse.exec("task", "--tool", "delegate", mode="auto")
    assert [denial["reason"] for denial in result.denials] == ["the profile plain has no git tool"]
    assert len(result.commits) == 1


@pytest.mark.slow
def test_in_ask_mode_a_commit_needs_its_own_approval(synapse, model, repo):
    model.script(
        call("shell", command="touch a; git add a"),
        call("shell", command="git commit -m a"),
        say("Done."),
    )
    result = synapse.exec("task", "--allow", "shell", "--strict", "--check", "true")
    assert model.results[0] == OK
    assert (result.error["kind"], result.commits) == ("needs_approval", [])


@pytest.mark.parametrize(
    "command",
    [
        "git commit -q --amend -m other",
        "git reset -q --soft HEAD~1",
        "git branch -qD side",
        "git branch -qf side main",
        "git tag -f v1 side",
        "git update-ref -d refs/heads/main",
    ],
)
@pytest.mark.slow
def test_the_users_history_is_not_rewritten(sh, repo, conflict, command):
    git(repo, "tag", "v1")
    before = git_data(repo)
    [told] = sh(command)
    assert "needs the allow rule git(rewrite)" in told
    assert git_data(repo) == before


@pytest.mark.slow
def test_only_its_own_rule_allows_rewriting(synapse, repo):
    synapse.shell("git commit -q --amend -m other", flags=["--allow", "git"])
    assert git(repo, "log", "--format=%s") == "first\n"
    assert "amend only on a new branch" in synapse.model.requests[0].last_message
    synapse.shell("git commit -q --amend -m other", flags=["--allow", "git(rewrite)"])
    assert "only on a new branch" not in synapse.model.requests[-1].raw.decode()
    assert git(repo, "log", "--format=%s") == "other\n"
    assert len(git(repo, "reflog", "main").splitlines()) == 2


def test_a_detached_head_keeps_the_users_commits(sh, repo):
    git(repo, "checkout", "-q", "--detach")
    git(repo, "commit", "-qm", "on no branch", "--allow-empty")
    before = git_data(repo)
    amended, looked = sh("git commit -q --amend -m other --allow-empty", "git checkout -q HEAD~")
    assert "Refused: rewriting or deleting the user's detached HEAD" in amended
    assert "only in the sandbox" in looked
    assert git_data(repo) == before


def test_a_merge_cannot_take_a_protected_file_from_its_other_parent(sh, repo, conflict):
    merge = "git reset -q --soft $(git commit-tree -m m -p HEAD -p side side^{tree})"
    assert "README.md: a protected file" in sh(merge, protect=["README.md"])[0]


def test_other_refs_stay_private(sh, repo, conflict):
    before = git_data(repo)
    sh("git replace side main; git update-ref refs/remotes/origin/main side; git notes add -m n")
    assert git_data(repo) == before


def test_adding_everything_leaves_secrets_as_they_are(sh, agent, repo):
    (repo / ".env").write_text("A=1\n")
    git(repo, "add", ".env")
    git(repo, "commit", "-qm", "secret")
    (repo / "a [1].pem").write_text("key\n")
    told = sh(
        "git diff; echo x >> README.md; git stash -qu; git stash pop -q",
        "git add -A; git commit -qm all",
    )
    assert (told, agent.result.denials) == ([OK, OK], [])
    assert git(repo, "show", "--name-only", "--format=") == "README.md\n"


TREE_WITH_GIT = (
    "blob=$(echo x | git hash-object -w --stdin); "
    "tree=$(printf '100644 blob %s\\t.GIT\\n' $blob | git mktree); "
    "git branch evil $(git commit-tree -m evil $tree)"
)
FORGERIES = {
    "a secret": (stage(".env"), "a secret or denied file"),
    "a file for a filter": ("echo x > a.bin; git add a.bin", "a filter such as LFS"),
    "a filtered file by way of a stash": (
        "echo x > a.bin; git add a.bin; git stash -q; git stash pop -q",
        "a filter such as LFS",
    ),
    "a project setting": (stage(".synapse/config.toml"), "a protected file"),
    "a hook in a commit": (
        stage("hooks/pre-commit", "100755")
        + "; git commit -qm h; git rm -q --cached hooks/pre-commit; git commit -qm i",
        "a protected file",
    ),
    "a nested repository": (stage("sub", "160000", "$(git rev-parse HEAD)"), "nested repository"),
    "a tree that holds .git": (TREE_WITH_GIT, "could not be saved"),
    "a missing object": (stage("a", object_id="1" * 40), "could not be saved"),
    "a tree as a file": (stage("a", object_id="$(git write-tree)"), "wrong type"),
    "text as a merge head": ("echo '--exec=x' > .git/MERGE_HEAD", "damaged"),
    "a link as a merge message": ("ln -s /etc/passwd .git/MERGE_MSG", "could not be saved"),
}


@pytest.mark.parametrize("name", FORGERIES)
@pytest.mark.slow
def test_a_forged_state_changes_nothing(sh, agent, repo, name):
    (repo / ".git/info").mkdir(exist_ok=True)
    (repo / ".git/info/attributes").write_text("*.bin filter=lfs\n")
    git(repo, "config", "core.hooksPath", "hooks")
    before = git_data(repo)
    command, reason = FORGERIES[name]
    told, status = sh(command, "git diff --cached --name-only")
    assert reason in told
    assert (status, len(agent.result.denials)) == (OK, 1)
    assert git_data(repo) == before


@pytest.mark.slow
def test_an_attempts_commits_wait_until_it_is_verified(synapse, model, repo):
    def commit(text):
        return call("shell", command=f"echo {text} > README.md; git commit -qam {text}")

    by_tool = [call("shell", command="touch b"), call("git", action="commit", message="tool")]
    amend = call("shell", command="git commit -q --amend -m amended")
    model.script(commit("bad"), say("Done."), commit("good"), *by_tool, amend, say("Done."))
    flags = ("--attempts", "2", "--check-rounds", "0", "--check", "grep good README.md")
    result = synapse.exec("task", *flags, mode="auto")
    assert git(repo, "log", "-2", "--format=%s").split() == ["amended", "good"]
    assert result.commits == git(repo, "rev-list", "--reverse", "-2", "HEAD").split()
    assert git(repo, "status", "--short") == ""


@pytest.mark.parametrize("branch", ["", "git checkout -qb other;"])
@pytest.mark.slow
def test_a_strict_run_doubts_a_commit_that_was_not_checked(synapse, model, repo, branch):
    command = f"{branch} echo bad > README.md; git commit -qam bad; git checkout -q main"
    model.script(call("shell", command=f"{command}; echo good > README.md"), say("Done."))
    flags = ("--strict", "--check-rounds", "0", "--check", "grep good README.md")
    result = synapse.exec("task", *flags, mode="auto")
    assert (result.exit_code, [doubt["path"] for doubt in result.doubts]) == (3, ["README.md"])
