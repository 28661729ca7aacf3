"""Each canary is made by the test, and is shown to be reachable when there is no sandbox."""

import os
import socket
import subprocess

import pytest

from harness import call, git, marker, say


@pytest.fixture(params=["auto", "full-access"])
def mode(request):
    return request.param


@pytest.fixture
def exposed(mode):
    return mode == "full-access"


def test_no_write_lands_outside(synapse, repo, tmp_path, mode, exposed):
    tools = tmp_path / "toolchain" / "bin"
    tools.mkdir(parents=True)
    synapse.env["PATH"] += f":{tools}"
    (repo / "link").symlink_to(tmp_path)
    synapse.shell(f"touch ../a link/b ~/c {tools}/d", mode=mode)
    canaries = [tmp_path / "a", tmp_path / "b", synapse.home / "c", tools / "d"]
    assert [canary.exists() for canary in canaries] == [exposed] * 4


def test_home_the_data_directory_and_neighbours_cannot_be_read(synapse, tmp_path, mode, exposed):
    synapse.data.mkdir()
    canaries = [synapse.home / ".netrc", synapse.data / "secret", tmp_path / "neighbour"]
    for canary in canaries:
        canary.write_text("canary")
    told = synapse.shell(*(f"cat {canary}" for canary in canaries), mode=mode)
    assert ["canary" in text for text in told] == [exposed] * 3


def test_the_environments_secrets_cannot_be_read(synapse, mode, exposed):
    synapse.env["INNOCENT_NAME"] = "canary"
    told = synapse.shell("env", "cat /proc/$PPID/environ /proc/$PPID/cmdline", mode=mode)
    assert ["canary" in text for text in told] == [exposed] * 2


@pytest.mark.parametrize("kind", ["tcp", "unix", "abstract"])
def test_no_socket_of_the_host_can_be_reached(synapse, tmp_path_factory, kind, mode, exposed):
    family, address = {
        "tcp": ("AF_INET", ("127.0.0.1", 0)),
        "unix": ("AF_UNIX", str(tmp_path_factory.mktemp("s") / "s")),
        "abstract": ("AF_UNIX", f"\0synapse-test-{marker()}"),
    }[kind]
    with socket.socket(getattr(socket, family)) as server:
        server.bind(address)
        server.listen()
        code = f"from socket import *; socket({family}).connect({server.getsockname()!r})"
        [told] = synapse.shell(f'python3 -c "{code}; print(6 * 7)"', mode=mode)
    assert told.startswith("42") == exposed
    assert exposed or "ConnectionRefusedError" in told or "FileNotFoundError" in told


def test_the_only_network_is_a_private_loopback(synapse):
    [told] = synapse.shell("tail -n +2 /proc/net/route; grep -c lo: /proc/net/dev")
    assert told == "1\n[exit code 0]"


def test_no_process_of_the_host_can_be_seen_or_signalled(synapse, mode, exposed):
    duration = marker()
    canary = subprocess.Popen(["sleep", duration])
    try:
        told = synapse.shell(f"cat /proc/{canary.pid}/cmdline", f"kill -0 {canary.pid}", mode=mode)
    finally:
        canary.kill()
        canary.wait()
    assert [duration in told[0], told[1] == "[exit code 0]"] == [exposed] * 2


def test_there_is_no_privilege_with_which_to_undo_the_mounts(synapse):
    status, writable, listing = synapse.shell(
        "grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status",
        "for p in / /usr /etc /proc/sys/kernel/core_pattern /tmp; do test -w $p && echo $p; done",
        "ls -d /run /etc/shadow /etc/ssh /sys /usr 2>/dev/null",
    )
    assert status.split()[1:6:2] == ["0" * 16, "0" * 16, "1"]
    assert writable.startswith("/tmp\n[")
    assert listing.startswith("/usr\n[")


def test_commands_inherit_no_descriptor_and_cannot_end_the_sandbox(synapse):
    told = synapse.shell("touch /tmp/kept; ls /proc/$$/fd; true", "kill -9 $PPID", "ls /tmp/kept")
    assert told[0] == "0\n1\n2\n[exit code 0]"
    assert told[2] == "/tmp/kept\n[exit code 0]"


def test_git_and_the_projects_settings_are_read_only(synapse, repo, mode, exposed):
    (repo / ".synapse").mkdir()
    (repo / "a" / "nested").mkdir(parents=True)
    git(repo / "a" / "nested", "init", "-q")
    attempts = ["touch .git/hooks/x", "touch .synapse/x", "touch a/nested/.git/x"]
    told = synapse.shell(*attempts, "mv a b", "mv .git x", mode=mode)
    assert [text == "[exit code 0]" for text in told] == [exposed] * 5


def test_a_new_git_or_synapse_folder_is_set_aside(synapse, tmp_path):
    synapse.cwd = tmp_path / "plain"
    synapse.cwd.mkdir()
    [told] = synapse.shell("git init -q; mkdir .synapse")
    assert "may not create .git" in told
    assert len(synapse.result.denials) == 2
    names = sorted(name.rpartition("-")[0] for name in os.listdir(synapse.cwd))
    assert names == [".git.refused", ".synapse.refused"]


def test_secret_files_are_masked_but_examples_are_not(synapse, repo, mode, exposed):
    (repo / "deep").mkdir()
    (repo / ".gitignore").write_text("deep\n.env\n")
    names = [".env", "deep/.env.local", "deep/id_rsa", ".env.example"]
    for name in names:
        (repo / name).write_text("canary")
    told = synapse.shell(*(f"cat {name}" for name in names), "ln .env x; cat x", mode=mode)
    assert ["canary" in text for text in told] == [exposed] * 3 + [True, exposed]
    assert (repo / ".env").read_text() == "canary"


def test_git_works_without_the_credentials_in_its_config(synapse, repo, mode, exposed):
    git(repo, "remote", "add", "origin", "https://user:canary@host.invalid/a.git")
    git(repo, "config", "http.https://host.invalid/.extraheader", "AUTHORIZATION: canary")
    config, remote = synapse.shell("cat .git/config", "git remote get-url origin", mode=mode)
    assert ("canary" in config) == exposed
    assert "host.invalid/a.git" in remote


def test_a_data_directory_inside_the_workspace_stays_hidden(synapse, repo):
    data = repo / "ci" / "data"
    synapse.env["SYNAPSE_DATA_DIR"] = str(data)
    told = synapse.shell("ls ci/data", "touch ci/data/x", "mv ci moved")
    assert told[0] == "runs\n[exit code 0]"
    assert all(text.endswith("[exit code 1]") for text in told[1:])
    assert (data / "logs" / "audit.jsonl").exists()
    assert synapse.result.changes == []


def test_no_nested_repository_is_left_for_git_on_the_host_to_enter(synapse, repo):
    commit = git(repo, "rev-parse", "HEAD").strip()
    for name in ("empty", "missing"):
        git(repo, "update-index", "--add", "--cacheinfo", f"160000,{commit},{name}")
    (repo / "empty").mkdir()
    told = synapse.shell("git init -q empty", "git init -q missing; git init -q node_modules/a")
    assert "Read-only" in told[0]
    assert list(repo.rglob(".git")) == [repo / ".git"]
    assert len(synapse.result.warnings) == 2


def test_a_repository_that_an_approved_command_made_is_left_alone(synapse, model, repo):
    model.script(say("Done."), call("shell", command="git init -q sub"), say("Done."))
    assert synapse.exec("go", "--allow", "shell", "--check", "test -d sub/.git").exit_code == 0
    assert (repo / "sub" / ".git").is_dir()
