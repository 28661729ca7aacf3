import os
import shutil

import pytest

from harness import call, git, say
from synapse.sandbox.bubblewrap import mend_for


def path_with(folder, *programs):
    folder.mkdir()
    for name in programs:
        (folder / name).symlink_to(shutil.which(name))
    return str(folder)


@pytest.mark.parametrize("flags", [["--permission-mode", "auto"], ["--check", "true"]])
def test_without_a_backend_the_run_is_blocked_before_any_request(synapse, model, tmp_path, flags):
    synapse.env["PATH"] = path_with(tmp_path / "bin", "git", "bash")
    model.script(call("shell", command=": > ran"), say("Done."))
    result = synapse.json("exec", "go", *flags)
    assert (result["exit_code"], result["error"]["kind"], model.requests) == (4, "no_sandbox", [])
    assert "install bubblewrap" in result["error"]["hint"]


def test_the_probe_finds_a_machine_that_forbids_namespaces(synapse, model, bubblewrap):
    forbid = ["--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--dev-bind", "/", "/"]
    synapse.command = ["bwrap", *forbid, *synapse.command]
    result = synapse.exec("go", mode="auto")
    assert (result.exit_code, result.error["kind"], model.requests) == (4, "no_sandbox", [])
    assert "Allow user namespaces" in result.error["hint"]


def test_apparmor_gets_its_own_mend():
    complaint = "bwrap: setting up uid map: Permission denied"
    assert "apparmor_restrict_unprivileged_userns=0" in mend_for(complaint, True)
    assert "container" in mend_for(complaint, False)


def test_home_is_refused_as_a_workspace(synapse, model):
    synapse.cwd = synapse.home
    result = synapse.exec("go", mode="auto")
    assert (result.exit_code, result.error["kind"], model.requests) == (2, "workspace", [])


def test_scratch_files_and_servers_last_for_the_run(synapse):
    serve = "python3 -m http.server 8000 -d /tmp >/dev/null 2>&1 &"
    fetch = "import urllib.request as u; print(u.urlopen('http://localhost:8000/a').read())"
    told = synapse.shell(
        f"echo kept > /tmp/a; {serve}", f'until python3 -c "{fetch}" 2>/dev/null; do :; done'
    )
    assert told[1].startswith(r"b'kept\n'")


def test_git_status_shows_no_trace_inside_or_after(synapse, repo):
    (repo / ".git" / "info" / "exclude").write_text(".env\n")
    (repo / ".env").write_text("A=1")
    told = synapse.shell("touch new", "git status --short --ignored")
    assert told[1] == "?? new\n!! .env\n[exit code 0]"
    assert git(repo, "status", "--short", "--ignored") == "?? new\n!! .env\n"
    assert (repo / "new").stat().st_uid == os.geteuid()


def test_git_works_in_a_linked_worktree(synapse, repo, tmp_path):
    synapse.cwd = tmp_path / "worktree"
    git(repo, "worktree", "add", "-q", "-b", "side", str(synapse.cwd))
    told = synapse.shell("git status -sb", "echo x > .git", f"cat '{repo}/README.md'")
    assert told[0] == "## side\n[exit code 0]"
    assert "Read-only" in told[1]
    assert "No such file" in told[2]
    assert "branch side" in synapse.model.requests[0].last_message


@pytest.mark.root
def test_root_works_as_the_owner_of_another_users_tree(synapse, repo):
    for path in (repo, *repo.rglob("*")):
        os.chown(path, 4321, 4321)
    synapse.env["PATH"] = "/usr/bin:/bin"
    told = synapse.play(
        call("write_file", path="a/b", content="x"),
        call("edit_file", path="README.md", old_string="hello", new_string="bye"),
        call("shell", command="seq 100000"),
        call("shell", command=f"tail -n1 {synapse.data}/runs/*/output/* > /dev/stderr"),
        call("shell", command="touch c ~/d a/b && git status -s && grep CapPrm /proc/self/status"),
        flags=["--check", "touch e"],
    )
    assert told[3] == "100000\n[exit code 0]"
    assert told[4] == f" M README.md\n?? a/\n?? c\nCapPrm:\t{'0' * 16}\n[exit code 0]"
    assert {path.stat().st_uid for path in repo.rglob("*")} == {4321}
