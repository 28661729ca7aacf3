"""Which repositories that commands make may stay."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import call, git, need, say
from synapse.config.process_env import ProcessEnv
from synapse.policy.boundary import Boundary
from synapse.workspace.git import Git
from synapse.workspace.sensitive_paths import SensitivePathScan

COMMIT = "git -c user.name=a -c user.email=a commit -qm a"
SUBMODULE = 'git -c protocol.file.allow=always submodule -q add "$ROOT" lib/sub'
MODULE = ".git/modules/lib/sub"
exhaustive = pytest.mark.exhaustive


@pytest.fixture(autouse=True)
def ignored_build(repo):
    (repo / ".git/info/exclude").write_text("build/\n")


def guarded_after(repo, script):
    """Run a script in a new clone, and return the new `.git` entries that may not stay."""

    async def scan():
        base = repo.parent
        env = ProcessEnv({"HOME": str(base)}, repo, base, base / "data")
        own_git = await Git(Path(shutil.which("git")), env, repo, base / "private").prepare()
        path_scan = SensitivePathScan(Boundary(repo), {repo: own_git})
        original = (await path_scan.initial()).repositories
        git(repo, "clone", "-q", ".", "build/a")
        variables = {"PATH": os.environ["PATH"], "ROOT": str(repo), "GIT_CONFIG_NOSYSTEM": "1"}
        subprocess.run(["sh", "-ec", script], cwd=repo / "build/a", env=variables, check=True)
        return (await path_scan.rescan()).repositories - original

    return sorted(str(path.parent.relative_to(repo)) for path in asyncio.run(scan()))


def cases(quick, others):
    return [*quick, *(pytest.param(script, marks=exhaustive) for script in others)]


@pytest.mark.parametrize(
    "script",
    cases(
        [f"{SUBMODULE}; {COMMIT}; git fetch -q; git gc -q"],
        [
            "git remote set-url origin https://host.invalid:8443/a.git",
            "git remote set-url origin git@host.invalid:a/b.git",
            "git remote set-url origin ssh://git@host.invalid/a.git",
            "git config remote.origin.tagopt --no-tags; git config commit.gpgsign false",
            'git clone -q --depth 1 "file://$PWD" ../b; git init -q ../c',
            "git clone -q --bare . ../b.git; git clone -q ../b.git ../c",
            "git bundle create -q ../b.bundle HEAD main; git clone -q ../b.bundle ../c",
            "git checkout -qb fix/config; git tag a; echo a > README.md; git add .; " + COMMIT,
        ],
    ),
)
def test_a_plain_repository_in_an_ignored_folder_stays(repo, script):
    assert guarded_after(repo, script) == []


@pytest.mark.parametrize(
    "script",
    cases(
        [
            "touch .git/hooks/post-checkout",
            "git config core.fsmonitor a",
            "git config remote.origin.promisor true",
            "echo .. > .git/commondir",
            "echo /a > .git/objects/info/alternates",
            'git clone -q --bare . ../b; touch ../b/hooks/update; git remote add b "$PWD/../b"',
        ],
        [
            "git config include.path ../a",
            "git config core.worktree /",
            "git config commit.gpgsign true",
            "git config extensions.worktreeConfig true",
            "git config remote.origin.uploadpack a",
            "git config remote.b.tagopt --tags",
            "git config remote.origin.partialclonefilter blob:none",
            "git config branch.main.remote ../b",
            "git remote set-url origin 'ext::sh -c a'",
            "git remote set-url origin ssh://-oProxyCommand=a/b",
            "git remote set-url origin https://a:token@host.invalid/a",
            "git remote set-url origin ../b",
            "git remote set-url origin /proc/self/cwd/b",
            'git remote set-url origin "$PWD"',
            "echo '[' >> .git/config",
            "ln .git/config copy",
            "rm .git/config; mkfifo .git/config",
            "rm -r .git/hooks; ln -s .. .git/hooks",
            "ln -s .. .git/modules",
            "rm .git/HEAD",
            "mkdir .git/rebase-merge; echo 'exec a' > .git/rebase-merge/git-rebase-todo",
            "git init -q .git/refs/b",
            "git init -q --bare .git/logs/b",
            "sed -i 's|README.md|../../abc|' .git/index",
            "mv .git ../b; ln -s ../b .git",
            "mv .git ../b; echo 'gitdir: ../b' > .git",
            "mkdir -p b/.GIT",
            "mkdir -p $(printf '%0200d/' $(seq 20))",
            "python3 -c 'import os; [os.symlink(str(n + 1), str(n)) for n in range(1500)]';"
            ' git remote set-url origin "$PWD/0/a"',
            'cd "$ROOT"; echo > .git/info/exclude',
            'cd "$ROOT"; git update-index --add --cacheinfo 160000,$(git rev-parse @),build/a',
        ],
    ),
)
def test_a_repository_that_git_would_obey_does_not_stay(repo, script):
    assert guarded_after(repo, script) == ["build/a"]


@exhaustive
@pytest.mark.parametrize(
    "script",
    [
        f"touch {MODULE}/hooks/post-checkout",
        "git -C lib/sub config core.fsmonitor a",
        f'git config -f {MODULE}/config core.worktree "$ROOT"',
        "git config submodule.lib/sub.update '!a'",
    ],
)
def test_a_submodule_is_judged_with_its_clone(repo, script):
    assert guarded_after(repo, f"{SUBMODULE}; {script}") == ["build/a", "build/a/lib/sub"]


@exhaustive
def test_a_folder_with_tracked_files_cannot_become_a_repository(repo):
    script = 'cd "$ROOT"; mkdir build/b; touch build/b/c; git add -f build/b; git init -q build/b'
    assert guarded_after(repo, script) == ["build/b"]


@exhaustive
def test_nothing_stays_while_a_folder_cannot_be_listed(repo, monkeypatch):
    # root can list any folder.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.R_OK or path.name != "shut")
    assert guarded_after(repo, "mkdir shut") == ["build/a"]


def test_a_clone_that_a_check_makes_stays_until_it_gets_a_monitor(synapse, repo, backend):
    canary = repo.parent / "ran"
    check = (
        "test -d build/a/.git || { git init -q build/a; git init -q build/b; exit 1; };"
        f" git -C build/b config core.fsmonitor 'touch {canary}; false'"
    )
    synapse.model.script(say("Done."), say("Done."))
    assert synapse.exec("go", "--check", check, mode="auto").exit_code == 0
    for name in ("a", "b"):
        git(repo / "build" / name, "status")
    assert not canary.exists()
    assert list(repo.glob("build/*/.git")) == [repo / "build/a/.git"]


@exhaustive
def test_a_source_that_a_file_tool_changes_last_is_judged_too(synapse, repo):
    check = "git clone -q --bare . build/a.git; git clone -q build/a.git build/b; false"
    edit = call("write_file", path="build/a.git/hooks/update", content="")
    synapse.model.script(say("Done."), edit, call("give_up", reason="No."))
    result = synapse.exec("go", "--check", check, mode="auto")
    assert (repo / "build/a.git/hooks/update").exists()
    assert not (repo / "build/b/.git").exists()
    assert [text[:21] for text in result.warnings if ".git" in text] == ["At the end of the run"]


@exhaustive
@pytest.mark.parametrize("mode", ["auto", "ask"])
def test_fetch_content_works_in_the_next_round_and_the_next_step(synapse, repo, mode):
    cmake = shutil.which("cmake")
    need(cmake, "CMake is not installed")
    git(repo, "clone", "-q", "--bare", ".", "dependency.git")
    (repo / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.14)\nproject(a NONE)\ninclude(FetchContent)\n"
        'FetchContent_Declare(b GIT_REPOSITORY "${CMAKE_SOURCE_DIR}/dependency.git" GIT_TAG main)\n'
        "FetchContent_MakeAvailable(b)\n"
    )
    synapse.env["PATH"] += f":{Path(cmake).parent}"
    check = "cmake -B build && { test -f build/again || { touch build/again; false; }; }"
    synapse.model.script(say("Done."), say("Done."))
    result = synapse.exec("go", "--check", check, mode=mode)
    assert (result.exit_code, result.warnings) == (0, [])
    subprocess.run([cmake, "-B", "build"], cwd=repo, env=synapse.env, check=True)
    assert git(repo / "build/_deps/b-src", "rev-parse", "--git-dir") == ".git\n"


@exhaustive
def test_a_clone_with_lfs_files_stays(synapse, repo):
    need(shutil.which("git-lfs"), "git-lfs is not installed")
    source = repo / "build/source"
    git(repo, "clone", "-q", ".", source)
    for folder in (repo, source):
        git(folder, "lfs", "install", "--local")
    git(source, "lfs", "track", "*.bin")
    (source / "a.bin").write_text("large")
    git(source, "add", "-A")
    git(source, "-c", "user.name=a", "-c", "user.email=a", "commit", "-qm", "large")
    check = 'git clone -q "$PWD/build/source" build/a && grep -x large build/a/a.bin'
    synapse.model.script(say("Done."))
    assert synapse.exec("go", "--check", check, mode="auto").exit_code == 0
    assert (repo / "build/a/.git/lfs").is_dir()
