"""git in the model's shell, and what of it reaches the user's repository."""

import signal
import subprocess
from contextlib import suppress

import pytest

from harness import call, git, say, wait_until

OK = "[exit code 0]"
COMMIT = call("git", action="commit", message="by the tool")


def subjects(repo, *revisions):
    return git(repo, "log", "--format=%s", *revisions).splitlines()


def status(repo):
    return git(repo, "status", "--short").splitlines()


def stop_at_conflict(repo, *arguments):
    with suppress(subprocess.CalledProcessError):
        git(repo, *arguments)
    assert "UU README.md" in status(repo)


def test_everyday_commands_work_and_reach_the_user(synapse, repo, backend):
    told = synapse.shell(
        "echo changed > README.md; git stash -q; cat README.md",
        "git stash pop -q; cat README.md",
        "git restore README.md; git mv README.md c.md; echo n > n.py; git add n.py",
        "git status --short",
        "git checkout -qb fix && git commit -qm first && git tag v1 && echo m > m && git add m",
    )
    assert told == [
        f"hello\n{OK}",
        f"changed\n{OK}",
        OK,
        f"R  README.md -> c.md\nA  n.py\n{OK}",
        OK,
    ]
    assert git(repo, "log", "-1", "--format=%an: %s%d") == "Synapse: first (HEAD -> fix, tag: v1)\n"
    assert len(subjects(repo, "main")) == 1
    assert status(repo) == ["A  m"]
    assert synapse.result.commits == git(repo, "rev-parse", "fix").split()
    assert (synapse.result.denials, synapse.result.warnings) == ([], [])
    git(repo, "fsck", "--strict")


def test_the_tool_commits_on_the_branch_that_the_shell_made(sh, repo):
    *_, log = sh("git checkout -qb fix; touch a", COMMIT, "git log -1 --format=%s%d; git status -s")
    assert log == f"by the tool (HEAD -> fix)\n{OK}"
    assert (len(subjects(repo, "fix")), len(subjects(repo, "main"))) == (2, 1)


@pytest.mark.parametrize(
    "ending", [["git add README.md", "git commit -q --no-edit"], ["git add -u", COMMIT], [COMMIT]]
)
def test_the_users_merge_ends_in_a_commit_with_two_parents(sh, repo, conflict, ending):
    stop_at_conflict(repo, "merge", "side")
    sh("echo both > README.md", *ending)
    assert len(git(repo, "log", "-1", "--format=%p").split()) == 2
    assert git(repo, "show", "HEAD:README.md", "HEAD:extra") == "both\nextra\n"
    assert (status(repo), list(repo.glob(".git/MERGE*"))) == ([], [])


def test_a_merge_that_the_model_begins_is_left_for_the_user_to_commit(sh, repo, conflict):
    _, refused, _ = sh(
        "git merge side", call("git", action="commit", message="m", paths=["extra"]), ":"
    )
    assert "still have conflicts: README.md" in refused
    assert status(repo) == ["UU README.md", "A  extra"]
    assert (repo / ".git/MERGE_HEAD").read_text() == git(repo, "rev-parse", "side")


@pytest.mark.slow
def test_the_users_rebase_can_be_finished(sh, agent, repo, conflict):
    stop_at_conflict(repo, "rebase", "side")
    _, tool, _ = sh("echo both > README.md; git add -u", COMMIT, "git rebase --continue")
    assert "Finish it in the shell" in tool
    assert subjects(repo)[:2] == ["main", "side"]
    assert git(repo, "status", "--short", "--branch") == "## main\n"
    assert (agent.result.denials, list(repo.glob(".git/rebase*"))) == ([], [])


@pytest.mark.slow
def test_a_rebase_of_the_models_reaches_the_user_only_when_it_is_done(sh, agent, repo, conflict):
    sh("git checkout -qb mine && git rebase side", say("Done."))
    assert "rebase or bisection of yours" in agent.model.requests[-1].last_message
    assert "half done" in agent.result.warnings[0]
    assert git(repo, "branch", "--show-current") == "main\n"
    assert list(repo.glob(".git/rebase*")) == []


def test_the_users_stash_and_staged_files_stay(sh, repo):
    (repo / "README.md").write_text("stashed\n")
    git(repo, "stash", "-q")
    (repo / "README.md").write_text("staged\n")
    git(repo, "add", "README.md")
    (repo / "README.md").write_text("unstaged\n")
    stash = git(repo, "stash", "list", "--format=%H")
    told = sh("git stash -q", "git stash pop -q", "git stash clear; git add -A; git stash list")
    assert "keeps what they staged: README.md" in told[0]
    assert told[2] == OK
    assert git(repo, "stash", "list", "--format=%H") == stash
    assert git(repo, "show", ":README.md") == "staged\n"
    assert git(repo, "for-each-ref", "refs/synapse") == ""


@pytest.mark.slow
def test_a_stash_that_is_left_is_named_and_comes_back_on_resume(synapse, model, repo):
    (repo / "README.md").write_text("the user's\n")
    synapse.play(call("shell", command="git stash -q"), say("Done."))
    assert "A stash of yours is left" in model.requests[-1].last_message
    ref = synapse.result.warnings[0].rpartition("git stash apply ")[2]
    assert git(repo, "show", f"{ref}:README.md") == "the user's\n"
    assert git(repo, "stash", "list") == ""

    model.script(call("shell", command="git stash pop -q"), say("Done."))
    assert synapse.exec("go on", "--resume", "last", mode="auto").warnings == []
    assert (repo / "README.md").read_text() == "the user's\n"
    assert git(repo, "for-each-ref", "refs/synapse") == ""


@pytest.mark.slow
def test_a_stash_is_kept_when_a_signal_cuts_its_command_short(synapse, model, repo):
    (repo / "README.md").write_text("the user's\n")
    model.script(call("shell", command="git stash -q; touch busy; sleep 600; git stash pop"))
    process = synapse.start("exec", "task", "--permission-mode", "auto")
    wait_until((repo / "busy").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 143
    [ref] = git(repo, "for-each-ref", "--format=%(refname)", "refs/synapse").split()
    assert git(repo, "show", f"{ref}:README.md") == "the user's\n"


@pytest.mark.slow
def test_the_models_own_commits_can_be_amended_and_only_the_last_is_listed(sh, agent, repo):
    sh(
        "git config user.name Model; touch a; git add a; git commit -qm one",
        "git commit -q --amend -m two; git branch spare",
        "git branch -qD spare",
    )
    assert git(repo, "log", "-1", "--format=%an: %s%d") == "Model: two (HEAD -> main)\n"
    assert agent.result.commits == git(repo, "rev-parse", "HEAD").split()
    assert "Model" not in (repo / ".git/config").read_text()


@pytest.mark.slow
def test_what_the_user_does_meanwhile_is_seen_and_kept(sh, repo):
    def after_committing(handler):
        git(repo, "commit", "-qm", "the user's", "--allow-empty")
        git(repo, "branch", "theirs")
        call("shell", command="git commit -qm mine --allow-empty")(handler)

    sh("git status", after_committing)
    assert subjects(repo)[:2] == ["mine", "the user's"]
    assert subjects(repo, "theirs")[0] == "the user's"


def test_a_commit_of_a_background_job_is_carried_back(sh, repo):
    job = call("shell", command="git commit -qm late --allow-empty", background=True)
    sh(job, call("job", action="wait"))
    assert subjects(repo)[0] == "late"


@pytest.mark.slow
def test_a_damaged_private_directory_is_made_again(sh, repo):
    damage = "rm -rf .git/objects .git/HEAD .git/refs; ln -s / .git/refs"
    damaged, again = sh(damage, "git commit -qm again --allow-empty")
    assert "Not kept: git's changes could not be saved" in damaged
    assert (again, subjects(repo)[0]) == (OK, "again")


@pytest.mark.slow
def test_a_locked_ref_undoes_the_whole_change(sh, repo):
    (repo / ".git/refs/heads/main.lock").touch()
    failed, log = sh("touch a; git add a; git commit -qm one", "git log --oneline | wc -l")
    assert "could not be saved" in failed
    assert (log, status(repo)) == (f"1\n{OK}", ["?? a"])


@pytest.mark.slow
def test_a_rollback_puts_back_head_and_the_index(synapse, model, repo, conflict):
    command = "git checkout -q side; git checkout -qb fix; touch n; git add n"
    model.script(call("shell", command=command), call("give_up", reason="no"))
    assert synapse.exec("task", "--rollback-on-failure", mode="auto").rolled_back
    assert git(repo, "status", "--short", "--branch") == "## main\n"
    assert git(repo, "branch", "--list", "fix") == ""


@pytest.mark.parametrize(
    "kind",
    [
        *("worktree", "shallow", "unborn", "detached"),
        *(
            pytest.param(kind, marks=pytest.mark.exhaustive)
            for kind in ("submodule", "shared", "sha256", "sparse")
        ),
    ],
)
@pytest.mark.slow
def test_every_kind_of_repository_takes_a_commit(sh, synapse, agent, repo, tmp_path, kind):
    work = tmp_path / "a work"
    if kind == "worktree":
        git(repo, "worktree", "add", "-q", "-b", "side", str(work))
    elif kind == "submodule":
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repo), "inner")
        work = repo / "inner"
    elif kind in ("unborn", "sha256"):
        git(tmp_path, "init", "-q", *["--object-format=sha256"] * (kind == "sha256"), str(work))
    else:
        (repo / "far").mkdir()
        (repo / "far/file").touch()
        git(repo, "add", "far")
        git(repo, "commit", "-qm", "second")
        flags = {"shallow": ["--depth=1", "--no-local"], "shared": ["-s"], "sparse": ["--sparse"]}
        git(tmp_path, "clone", "-q", *flags.get(kind, []), str(repo), str(work))
        if kind == "detached":
            git(work, "checkout", "-q", "--detach")
            git(work, "update-index", "--split-index")
    synapse.cwd = work
    assert sh("touch 'é x'; git add -A", "git commit -qm mine; git status -s") == [OK, OK]
    assert (
        git(work, "-c", "core.quotePath=no", "show", "--name-only", "--format=%s")
        == "mine\n\né x\n"
    )
    assert status(work) == []
    git(work, "fsck", "--strict")


@pytest.mark.slow
def test_a_branch_of_another_work_tree_cannot_be_taken(sh, repo, tmp_path):
    git(repo, "worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    told = sh("git checkout side", "git checkout --ignore-other-worktrees side")
    assert "already" in told[0]
    assert "only in the sandbox: refs/heads/side is checked out in another work tree" in told[1]
    assert git(repo, "branch", "--show-current") == "main\n"


def test_a_nested_repository_names_the_git_tool(sh, repo):
    git(repo, "init", "-q", "nested")
    assert "use the git tool with `paths`" in sh("cd nested; touch a; git add a")[0]


@pytest.mark.slow
def test_sandbox_run_carries_back_too(synapse, repo):
    commit = ("--", "git", "commit", "-qm", "by hand", "--allow-empty")
    denied = synapse.run("sandbox", "run", "--deny", "git(commit)", *commit)
    assert "the rule git(commit) denies it" in denied.stderr
    synapse.run("sandbox", "run", *commit)
    assert subjects(repo).count("by hand") == 1


def test_what_the_users_own_ignore_file_names_is_not_cleaned_or_added(sh, synapse, repo):
    (synapse.home / ".config/git").mkdir(parents=True)
    (synapse.home / ".config/git/ignore").write_text("notes.txt\n")
    (repo / "notes.txt").touch()
    assert sh("git clean -fd; git add -A; git status -s") == [OK]
    assert (repo / "notes.txt").exists()


@pytest.mark.slow
def test_a_stashed_file_of_the_users_stays_out_of_later_commits(sh, repo):
    (repo / "README.md").write_text("staged\n")
    git(repo, "add", "README.md")
    by_tool = call("git", action="commit", message="n", paths=["n"])
    sh("git stash -q; touch n", by_tool, "touch m; git add m; git commit -qm m", "git stash pop")
    assert git(repo, "show", "HEAD:README.md") == "hello\n"
    assert (repo / "README.md").read_text() == git(repo, "show", ":README.md") == "staged\n"


@pytest.mark.slow
def test_the_stash_of_an_unfinished_rebase_is_kept(sh, agent, repo, conflict):
    (repo / "README.md").write_text("the user's\n")
    sh("git checkout -qb mine; git rebase --autostash side", say("Done."))
    ref = agent.result.warnings[0].rpartition("git stash apply ")[2]
    assert git(repo, "show", f"{ref}:README.md") == "the user's\n"


@pytest.mark.slow
def test_a_stash_that_the_repository_may_not_have_is_saved_to_a_file(synapse, repo):
    (repo / "new").write_text("the user's\n")
    stashed = synapse.run("sandbox", "run", "--deny", "git(commit)", "--", "git stash -qu")
    assert not (repo / "new").exists()
    restore = stashed.stderr.rpartition("To restore it: ")[2]
    subprocess.run(restore, shell=True, cwd=repo, check=True, env=synapse.env)
    assert (repo / "new").read_text() == "the user's\n"


@pytest.mark.slow
def test_the_tool_does_not_commit_between_two_cherry_picks(sh, repo, conflict):
    git(repo, "checkout", "-q", "side")
    git(repo, "commit", "-qm", "last", "--allow-empty")
    git(repo, "checkout", "-q", "main")
    resolve = "echo both > README.md; git commit -qam picked; touch a"
    pick = "git cherry-pick --allow-empty side~ side"
    told = sh(pick, resolve, COMMIT, "git cherry-pick --continue")
    assert "between two steps" in told[2]
    assert subjects(repo)[:3] == ["last", "picked", "main"]


def test_a_branch_that_differs_in_a_protected_file_can_be_switched_to(sh, agent, repo, conflict):
    sh("git checkout -q side", protect=["README.md"])
    assert (git(repo, "branch", "--show-current"), agent.result.denials) == ("side\n", [])


@pytest.mark.root
def test_root_leaves_nothing_of_its_own_in_another_users_repository(sh, repo):
    subprocess.run(["chown", "-R", "4321:4321", repo], check=True)
    script = call("write_file", path="/tmp/a/b.sh", content="git commit -qm mine --allow-empty")
    assert sh(script, "touch /tmp/a/c && sh /tmp/a/b.sh")[1] == OK
    assert git(repo, "--git-dir=.git", "log", "-1", "--format=%s") == "mine\n"
    assert {path.lstat().st_uid for path in repo.rglob("*")} == {4321}
