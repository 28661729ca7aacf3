"""Root works in a tree of another user, in which an earlier step made files as root."""

import os
import stat
import subprocess

import pytest

from harness import call, git
from synapse.sandbox.lending import Loan

pytestmark = pytest.mark.root
OWNER = 1001


@pytest.fixture
def built(synapse, repo):
    (repo / ".gitignore").write_text("build/\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "ignore")
    subprocess.run(["chown", "-R", f"{OWNER}:{OWNER}", repo], check=True)
    (repo / "build/deep").mkdir(parents=True)
    (repo / "build/deep/old").write_text("old\n")
    synapse.env["PATH"] = "/usr/bin:/bin"
    return repo / "build"


def owners(root):
    paths = (root, *root.rglob("*"))
    return {
        path: (path.lstat().st_uid, path.lstat().st_gid, path.lstat().st_mode) for path in paths
    }


def lend(repo, excluded=()):
    loan = Loan(repo.parent / "log", OWNER)
    loan.add_tree(repo, excluded)
    return loan


def test_commands_and_checks_write_what_root_made(synapse, built, tmp_path, backend):
    (tmp_path / "outside").write_text("kept")
    os.link(tmp_path / "outside", built / "linked")
    before = owners(built)
    told = synapse.shell(
        "echo new >> build/deep/old && touch build/a && grep CapPrm /proc/self/status",
        "echo changed > build/linked",
        flags=["--check", "touch build/deep/b"],
    )
    assert told[0] == f"CapPrm:\t{'0' * 16}\n[exit code 0]"
    assert (built / "deep/old").read_text() == "old\nnew\n"
    assert (tmp_path / "outside").read_text() == "kept"
    assert owners(built).items() > before.items()


@pytest.mark.exhaustive
@pytest.mark.parametrize("flag", ["--dry-run", "--strict"])
def test_a_copy_of_what_root_made_is_writable_too(synapse, built, backend, flag):
    before = owners(built)
    edit = call("shell", command="echo bye > README.md && touch build/a")
    told = synapse.play(edit, flags=[flag, "--check", "touch build/deep/old && grep bye README.md"])
    assert told[0].endswith("[exit code 0]")
    assert owners(built).items() >= before.items()


@pytest.mark.exhaustive
def test_the_next_run_gives_back_what_a_killed_one_lent(synapse, built, bubblewrap):
    synapse.kill_in("true")
    assert built.stat().st_uid == OWNER
    synapse.shell("true")
    assert built.stat().st_uid == 0


def test_only_plain_files_inside_the_tree_are_lent(repo, built, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").touch()
    (built / "link").symlink_to(outside)
    os.link(outside / "file", built / "linked")
    os.mkfifo(built / "pipe")
    (built / "program").touch()
    (built / "program").chmod(0o4755)
    (built / ".git").mkdir()
    (built / "hidden/inner").mkdir(parents=True)
    before = owners(built) | owners(outside)
    loan = lend(repo, [built / "hidden"])
    lent = dict((owners(built) | owners(outside)).items() - before.items())
    assert set(lent) == {built, built / "deep", built / "deep/old"}
    loan.end()
    assert owners(built) | owners(outside) == before


def test_the_last_run_to_end_gives_back(repo, built):
    first = lend(repo)
    second = lend(repo)
    first.end()
    assert built.stat().st_uid == OWNER
    second.end()
    assert built.stat().st_uid == 0


def test_giving_back_follows_no_link_and_makes_no_program_of_roots(repo, built, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "old").touch()
    subprocess.run(["chown", "-R", str(OWNER), outside], check=True)
    for name in ("program", "replaced"):
        (built / name).touch()
    loan = lend(repo)
    (built / "program").chmod(0o6755)
    (built / "deep").rename(built / "moved")
    (built / "deep").symlink_to(outside)
    (built / "replaced").unlink()
    os.link(outside / "old", built / "replaced")
    loan.end()
    assert {uid for uid, _, _ in owners(outside).values()} == {OWNER}
    assert stat.S_IMODE((built / "program").stat().st_mode) == 0o755
