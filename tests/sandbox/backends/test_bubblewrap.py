import shutil

import pytest

from harness import call, say
from synapse.sandbox.backends.launch import fix_hint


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
