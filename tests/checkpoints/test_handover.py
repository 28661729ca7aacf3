import asyncio
import os
import pickle
import shutil
import signal
import subprocess
import sys

import pytest

from harness import git, tree, wait_until
from harness.attempt import Attempt, open_git, process_env
from synapse.checkpoints import handover
from synapse.checkpoints.handover import finish_abandoned, hand_over
from synapse.checkpoints.journal import Journal
from synapse.checkpoints.journal_plan import plan_journal
from synapse.checkpoints.restore import apply_edits
from synapse.core.errors import SynapseError


@pytest.fixture
def attempt(repo, tmp_path):
    """It has committed two files and left other changes, beside work of the user's."""
    for name in ("staged", "swap"):
        (repo / name).write_text("the user's\n")
    git(repo, "add", "staged")
    attempt = Attempt(tmp_path, repo)
    (attempt.root / "swap").unlink()
    for name in ("README.md", "new/é", "swap/inner"):
        attempt.write(name, "attempt\n")
    attempt.commit("README.md", "new/é")
    return attempt


def state(repo):
    refs = git(repo, "for-each-ref")
    return tree(repo), refs, git(repo, "ls-files", "--stage")


def arguments(attempt, repo, base):
    real = open_git(base, repo, "real-git")
    return process_env(base, repo), real, attempt.edits(), attempt.checkpoints, attempt.held


def apply(attempt, repo, base):
    asyncio.run(hand_over(*arguments(attempt, repo, base)))


def next_run(repo, base):
    events = []
    asyncio.run(finish_abandoned(process_env(base, repo), repo, events.append))
    assert not list(base.glob("data/handovers/*"))
    return [event.message for event in events]


def test_files_and_commits_arrive_and_nothing_of_the_workspace_runs(attempt, repo, tmp_path):
    canary = tmp_path / "ran"
    for name in ("reference-transaction", "post-index-change"):
        (repo / ".git/hooks" / name).write_text(f"#!/bin/sh\n: > {canary}\n")
        (repo / ".git/hooks" / name).chmod(0o755)
    for name in ("json.py", "sitecustomize.py"):
        attempt.write(name, f"open({str(canary)!r}, 'w')")
        shutil.copy(attempt.root / name, repo)
    env, *rest = arguments(attempt, repo, tmp_path)
    env.variables["PYTHONPATH"] = str(repo)
    expected = tree(attempt.root)
    shutil.rmtree(tmp_path / "copy")
    asyncio.run(hand_over(env, *rest))
    assert not canary.exists()
    assert tree(repo) == expected
    assert git(repo, "rev-parse", "main").strip() == attempt.held.heads()["."].commit
    status = git(repo, "status", "--short")
    assert status == "A  staged\n?? json.py\n?? sitecustomize.py\n?? swap/\n"
    git(repo, "fsck", "--strict")
    assert next_run(repo, tmp_path) == []


@pytest.mark.slow
def test_an_added_folder_without_git_is_reached(tmp_path):
    for name in ("work", "added"):
        (tmp_path / name).mkdir()
    attempt = Attempt(tmp_path, tmp_path / "added")
    attempt.write("a", "attempt\n")
    edits = {f"../added/{name}": edit for name, edit in attempt.edits().items()}
    env, real, _, checkpoints, _ = arguments(attempt, tmp_path / "work", tmp_path)
    asyncio.run(hand_over(env, real, edits, checkpoints, None))
    assert (tmp_path / "added/a").read_text() == "attempt\n"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo mine > README.md", r"README.md \(changed since\)"),
        ("git -c user.name=a -c user.email=a@b commit -qm mine", "HEAD has moved"),
        pytest.param("git switch -qc other", "HEAD has moved", marks=pytest.mark.slow),
        pytest.param("touch .git/index.lock", "index.lock", marks=pytest.mark.slow),
        ("touch .git/refs/heads/main.lock", "main.lock"),
    ],
)
def test_a_conflict_or_a_failed_write_changes_nothing(attempt, repo, tmp_path, command, reason):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(command, shell=True, cwd=repo, env=env, check=True)
    before = state(repo)
    with pytest.raises(SynapseError, match=reason) as failure:
        apply(attempt, repo, tmp_path)
    assert failure.value.kind == "apply_failed"
    assert state(repo) == before
    assert next_run(repo, tmp_path) == []


@pytest.mark.slow
def test_a_first_commit_is_taken_back_when_another_repository_fails(tmp_path):
    work = tmp_path / "work"
    for folder in (work, work / "inner"):
        git(tmp_path, "init", "-q", folder)
    attempt = Attempt(tmp_path, work)
    for repository in (".", "inner"):
        attempt.write(f"{repository}/a", "attempt\n")
        attempt.commit("a", repository=repository)
    (work / "inner/.git/index.lock").touch()
    before = state(work)
    with pytest.raises(SynapseError, match=r"index\.lock"):
        apply(attempt, work, tmp_path)
    assert state(work) == before


def abandon(attempt, repo, base):
    """Return a saved journal that no process is applying."""
    env, *rest = arguments(attempt, repo, base)
    journal = asyncio.run(plan_journal(env, *rest, handover._journal_folder(env, repo)))
    journal.save()
    return journal


def test_the_next_run_undoes_half_a_hand_over_but_not_later_work(attempt, repo, tmp_path):
    before = tree(repo)
    journal = abandon(attempt, repo, tmp_path)
    apply_edits(repo, journal.edits, journal.store)
    shutil.rmtree(repo / "swap")  # As between removing the file and making the folder.
    shutil.rmtree(attempt.checkpoints.folder)
    (repo / "new/.synapse-0123456789ab.tmp").touch()
    (repo / "README.md").write_text("later\n")
    assert "now undone" in next_run(repo, tmp_path)[0]
    assert tree(repo) == before | {"README.md": (before["README.md"][0], b"later\n")}


@pytest.mark.slow
def test_the_next_run_keeps_a_hand_over_that_was_whole(attempt, repo, tmp_path):
    asyncio.run(abandon(attempt, repo, tmp_path).apply(process_env(tmp_path, repo)))
    git(repo, "commit", "-qm", "later")
    before = state(repo)
    assert next_run(repo, tmp_path) == []
    assert state(repo) == before


def test_a_journal_of_a_later_version_is_not_acted_on(tmp_path):
    (tmp_path / "journal.json").write_text('{"version": 2}')
    with pytest.raises(SynapseError, match="from a later Synapse"):
        Journal.load(tmp_path)


def git_wrapper(base, action):
    """Return a git that runs a shell command before it moves HEAD."""
    program = base / "git-wrapper"
    program.write_text(
        f'#!/bin/sh\ncase "$*" in *update-ref*) {action};; esac\nexec {shutil.which("git")} "$@"\n'
    )
    program.chmod(0o755)
    return program


@pytest.mark.slow
def test_a_child_that_is_killed_is_undone_at_once(attempt, repo, tmp_path):
    before = state(repo)
    env, real, *rest = arguments(attempt, repo, tmp_path)
    real.program = git_wrapper(tmp_path, "kill -9 $PPID; exit")
    with pytest.raises(SynapseError, match="ended with status -9"):
        asyncio.run(hand_over(env, real, *rest))
    assert state(repo) == before


def test_killing_synapse_does_not_stop_the_hand_over(attempt, repo, tmp_path):
    env, real, *rest = arguments(attempt, repo, tmp_path)
    pause = f": > {tmp_path}/paused; until test -e {tmp_path}/go; do sleep 0.01; done"
    real.program = git_wrapper(tmp_path, pause)
    script = (
        "import asyncio, pickle, sys; from synapse.checkpoints.handover import hand_over;"
        "asyncio.run(hand_over(*pickle.load(sys.stdin.buffer)))"
    )
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as synapse:
        try:
            synapse.stdin.write(pickle.dumps((env, real, *rest)))
            synapse.stdin.close()
            wait_until((tmp_path / "paused").exists)
            os.killpg(synapse.pid, signal.SIGKILL)
        finally:
            (tmp_path / "go").touch()
    assert next_run(repo, tmp_path) == []
    assert tree(repo) == tree(attempt.root)
    assert git(repo, "log", "-1", "--format=%s") == "Held\n"
