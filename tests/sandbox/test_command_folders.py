"""The `/tmp` that the shell and the file tools share."""

import tempfile
from pathlib import Path

import pytest

from harness import call, marker, say
from synapse.policy.boundary import Boundary
from synapse.sandbox.command_folders import CommandFolders
from synapse.sandbox.mounts import Mount


def shell(command):
    return call("shell", command=command)


def test_the_shell_and_the_file_tools_share_tmp(synapse, backend):
    name = marker()
    _, read, created, ran, _, found, listed = synapse.play(
        shell(f"echo x > /tmp/{name}.log; ln -s /tmp/{name}.log /tmp/link"),
        call("read_file", path="/tmp/link"),
        call("write_file", path=f"/tmp/{name}/r.sh", content="echo ran\n"),
        shell(f"sh /tmp/{name}/r.sh && touch /tmp/{name}/r.sh /tmp/{name}/more"),
        call("edit_file", path=f"/tmp/{name}/r.sh", old_string="ran", new_string="again"),
        call("grep", pattern="again", path="/tmp"),
        call("glob", pattern="*.log", path="/tmp"),
    )
    assert (read, ran) == ("1\tx", "ran\n[exit code 0]")
    assert "a file for the user goes in the workspace" in created
    assert (found, listed) == (f"/tmp/{name}/r.sh:1:echo again", f"/tmp/{name}.log")
    assert (synapse.result.changes, list(Path("/tmp").glob(f"{name}*"))) == ([], [])
    assert list(synapse.data.rglob("r.sh")) == []


@pytest.mark.parametrize("flag", ["--read-only", "--dry-run"])
def test_tmp_is_writable_where_the_workspace_is_not(synapse, flag):
    steps = call("write_file", path="/tmp/r.sh", content="echo ran"), shell("sh /tmp/r.sh")
    assert synapse.play(*steps, flags=[flag])[1] == "ran\n[exit code 0]"


def test_the_hosts_tmp_and_links_out_stay_closed(agent):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as file:
        file.write("canary")
        file.flush()
        told = agent.play(
            call("read_file", path=file.name),
            shell(f"ln -s {file.name} /tmp/a; ln -s {file.name} b; ln -s .. /tmp/up"),
            call("read_file", path="/tmp/a"),
            call("read_file", path="b"),
            call("write_file", path="/tmp/up/x", content=""),
            call("read_file", path=f"/tmp/..{file.name}"),
        )
        [on_host] = agent.play(call("read_file", path=file.name), mode="full-access")[-1:]
    assert all("/tmp/" in text and "does not exist" in text for text in (told[0], told[2]))
    assert all("outside the workspace" in text for text in (*told[3:], on_host))


def test_rules_bind_in_tmp_and_checks_do_not_see_it(synapse, model):
    writes = [call("write_file", path=f"/tmp/{name}", content="") for name in ("a.sh", "b")]
    model.script(*writes, say("Done."))
    flags = ("--deny", "write_file(/tmp/*.sh)", "--check", "test ! -e /tmp/b")
    result = synapse.exec("task", *flags, mode="auto")
    assert (result.exit_code, len(result.denials)) == (0, 1)


def test_a_folder_that_holds_the_workspace_is_no_scratch():
    boundary = Boundary(Path("/tmp/job/repo"), scratch=Path("/data/tmp"))
    names = ("/tmp", "/tmp/a/b", "/tmp/job/other", "/tmp/job/repo/a", "/tmpx", "/tmp/../a")
    on_host = [str(boundary.to_host(Path(name))) for name in names]
    assert on_host == ["/data/tmp", "/data/tmp/a/b", *names[2:]]


def test_no_link_is_left_on_the_way_to_a_mount_point(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "outside").mkdir()
    (scratch / "job").symlink_to(tmp_path / "outside")
    CommandFolders(scratch, []).mounted_in([Mount("write", Path("/tmp/job/a/repo"))])
    assert (scratch / "job/a").is_dir()
    assert list((tmp_path / "outside").iterdir()) == []
