import os
import shutil

import pytest

from harness import call, marker, say
from synapse.sandbox.backends.launch import fix_hint, proc_mask_options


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


def cover_proc(synapse, *options):
    """Run Synapse as Docker does: with /proc/sys read-only, and part of /proc masked."""
    covers = ["--ro-bind", "/proc/sys", "/proc/sys", "--ro-bind", "/dev/null", "/proc/keys"]
    synapse.command = ["bwrap", *options, "--dev-bind", "/", "/", *covers, *synapse.command]


@pytest.mark.slow
def test_a_covered_proc_gives_a_sandbox_that_shows_no_process(synapse, repo, bubblewrap):
    kept = ["--cap-add", "CAP_SETFCAP"] if os.geteuid() == 0 else []
    cover_proc(synapse, "--unshare-user", "--cap-drop", "ALL", *kept)
    told = synapse.play(
        call(
            "shell",
            command=f"ls -d /proc/[0-9]* /proc/sys /proc/meminfo 2>&-; kill -0 {os.getpid()}",
        ),
        call("shell", command=f"timeout 99 sleep {marker()} & echo $! > pid; wait", timeout=1),
        call("shell", command="kill -0 $(cat pid)"),
    )
    assert told[0].startswith("/proc/meminfo\nbash")
    assert ["No such process" in text for text in told] == [True, False, True]
    assert "lists no process" in synapse.result.stderr


@pytest.mark.root
@pytest.mark.exhaustive
def test_a_root_that_may_mount_gets_a_whole_proc_beside_a_covered_one(synapse, bubblewrap):
    cover_proc(synapse)
    [told] = synapse.shell(
        f"ls -d /proc/self /proc/{os.getpid()} 2>&-; test -w /proc/sys/vm/swappiness"
    )
    assert told == "/proc/self\n[exit code 1]"
    assert "lists no process" not in synapse.result.stderr


@pytest.mark.root
@pytest.mark.exhaustive
@pytest.mark.parametrize("owner", [0, 1001])
def test_what_the_container_masks_in_proc_stays_masked(synapse, repo, bubblewrap, owner):
    os.chown(repo, owner, owner)
    masks = ["--dev-bind", "/dev/null", "/proc/loadavg", "--tmpfs", "/proc/tty"]
    synapse.command = ["bwrap", "--dev-bind", "/", "/", *masks, *synapse.command]
    look = "umount /proc/loadavg /proc/tty 2>&-; cat /proc/loadavg; ls /proc/tty; ls -d /proc/self"
    assert synapse.shell(look) == ["/proc/self\n[exit code 0]"]


def test_only_the_masks_of_proc_are_repeated():
    table = """\
1 0 0:1 / /proc rw - proc proc rw
2 1 0:1 /sys /proc/sys ro - proc proc rw
3 1 0:2 /null /proc/keys rw master:1 - tmpfs tmpfs rw
4 1 0:3 / /proc/fs ro - tmpfs tmpfs ro
5 4 0:4 / /proc/fs/inner ro - tmpfs tmpfs ro
6 1 0:5 /proc/meminfo /proc/meminfo rw - fuse.lxcfs lxcfs rw
7 0 0:6 / /process rw - tmpfs tmpfs rw
"""
    expected = "--tmpfs /proc/fs --remount-ro /proc/fs --dev-bind /dev/null /proc/keys"
    assert proc_mask_options(table) == expected.split()


def test_the_supervisor_loads_no_library_from_the_workspace(synapse, repo, bubblewrap):
    synapse.env["LD_LIBRARY_PATH"] = f"{repo}/lib"
    check = 'test "$LD_LIBRARY_PATH" = "$PWD/lib" && test -z "${!SYNAPSE_HELD*}"'
    synapse.shell("mkdir lib; echo broken > lib/libm.so.6", flags=["--check", check])
    assert (repo / "lib/libm.so.6").exists()


def test_apparmor_gets_its_own_mend():
    complaint = "bwrap: setting up uid map: Permission denied"
    assert "apparmor_restrict_unprivileged_userns=0" in fix_hint(complaint, True)
    assert "container" in fix_hint(complaint, False)


def test_home_is_refused_as_a_workspace(synapse, model):
    synapse.cwd = synapse.home
    result = synapse.exec("go", mode="auto")
    assert (result.exit_code, result.error["kind"], model.requests) == (2, "workspace", [])


def test_the_hosts_private_system_folders_are_absent(synapse):
    assert synapse.shell("ls -d /run /etc/shadow /etc/ssh /sys /usr 2>&-")[0].startswith("/usr\n[")


def test_commands_inherit_no_descriptor_and_cannot_end_the_sandbox(synapse):
    told = synapse.shell("touch /tmp/kept; ls /proc/$$/fd; true", "kill -9 $PPID", "ls /tmp/kept")
    assert told[0] == "0\n1\n2\n[exit code 0]"
    assert told[2] == "/tmp/kept\n[exit code 0]"
