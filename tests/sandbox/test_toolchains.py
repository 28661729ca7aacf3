import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import call


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def put_first(synapse, *folders):
    synapse.env["PATH"] = ":".join([*map(str, folders), synapse.env["PATH"]])


def make_venv(path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)


@pytest.mark.parametrize("inside", [True, False])
def test_an_activated_venv_works_and_is_writable_only_in_the_workspace(synapse, repo, inside):
    venv = (repo if inside else synapse.home) / ".venv"
    make_venv(venv)
    put_first(synapse, venv / "bin")
    synapse.env["VIRTUAL_ENV"] = str(venv)
    prefix, path, _ = synapse.shell(
        "python -c 'import ssl, sys; print(sys.prefix)'", "echo $PATH", 'touch "$VIRTUAL_ENV/lib/x"'
    )
    assert prefix == f"{venv}\n[exit code 0]"
    assert path == f"{synapse.env['PATH']}\n[exit code 0]"
    assert (venv / "lib" / "x").exists() == inside


def test_version_managers_work_without_the_credentials_beside_them(synapse):
    home = synapse.home
    program(home / ".pyenv/shims/tool-a", f"exec {home}/.pyenv/libexec/pyenv")
    program(home / ".pyenv/libexec/pyenv", "exec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/a")
    program(home / ".pyenv/versions/3.99/bin/a", "echo pyenv")
    (home / ".pyenv/version").write_text("3.99")
    node = home / ".nvm/versions/node/v99"
    program(node / "lib/node_modules/npm/bin/cli", "echo nvm")
    (node / "bin").mkdir()
    (node / "bin/tool-b").symlink_to("../lib/node_modules/npm/bin/cli")
    program(home / ".cargo/bin/rustup", "exec ~/.rustup/toolchains/stable/bin/c")
    program(home / ".rustup/toolchains/stable/bin/c", "echo rustup")
    program(home / ".local/share/pipx/venvs/d/bin/d", "echo pipx")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool-d").symlink_to(home / ".local/share/pipx/venvs/d/bin/d")
    secrets = [home / ".cargo/credentials.toml", node / "etc/npmrc", home / ".local/share/keyring"]
    for secret in secrets:
        secret.parent.mkdir(exist_ok=True)
        secret.write_text("canary")
    put_first(
        synapse, home / ".pyenv/shims", node / "bin", home / ".cargo/bin", home / ".local/bin"
    )
    ran, read = synapse.shell("tool-a; tool-b; rustup; tool-d", f"grep -r canary {home}")
    assert ran == "pyenv\nnvm\nrustup\npipx\n[exit code 0]"
    assert read == "[exit code 1]"


def test_home_on_path_does_not_expose_home(synapse):
    (synapse.home / "secret").write_text("canary")
    program(synapse.home / "bin" / "mine", "echo mine")
    put_first(synapse, synapse.home, synapse.home.parent, synapse.home / "bin", "/")
    assert synapse.shell("mine; cat ~/secret 2>/dev/null") == ["mine\n[exit code 1]"]


def test_a_repositorys_links_do_not_choose_what_is_mounted(synapse, repo):
    program(synapse.home / "private" / "bin" / "deploy", "echo canary")
    (repo / ".venv" / "bin").mkdir(parents=True)
    (repo / ".venv" / "pyvenv.cfg").touch()
    (repo / ".venv" / "bin" / "python").symlink_to(synapse.home / "private" / "bin" / "deploy")
    (repo / "tools").symlink_to(synapse.home / "private" / "bin")
    put_first(synapse, repo / ".venv" / "bin", repo / "tools")
    assert "canary" not in synapse.shell("cat .venv/bin/python tools/deploy")[0]


def test_uv_writes_its_cache_in_the_private_home(synapse):
    [told] = synapse.shell("uv venv -q --offline /tmp/v && ls -d ~/.cache/uv")
    assert told == f"{synapse.home}/.cache/uv\n[exit code 0]"
    assert not (synapse.home / ".cache").exists()


def test_process_pools_and_threads_work(synapse):
    script = (
        "import asyncio, concurrent.futures as f\n"
        "if __name__ == '__main__':\n"
        "    print(f.ProcessPoolExecutor(2).submit(abs, -1).result())\n"
        "    print(asyncio.run(asyncio.to_thread(abs, -2)))\n"
    )
    write = call("write_file", path="pool.py", content=script)
    told = synapse.play(write, call("shell", command="python3 -S pool.py"))
    assert told[1] == "1\n2\n[exit code 0]"


def test_synapses_own_installation_is_read_only_inside_the_workspace(synapse, repo):
    make_venv(repo / "tools" / "venv")
    [site] = (repo / "tools" / "venv").glob("lib/*/site-packages")
    ours = [entry for entry in sys.path if os.path.isdir(entry)] + [str(Path(__file__).parents[2])]
    (site / "ours.pth").write_text("\n".join(ours))
    synapse.command = [repo / "tools/venv/bin/python", "-m", "synapse"]
    told = synapse.play(
        call("write_file", path=str(site / "evil.pth"), content=""),
        call("shell", command=f"touch '{site}/evil.pth' || mv tools moved"),
    )
    assert "read-only" in told[0]
    assert told[1].endswith("[exit code 1]")
    assert not (site / "evil.pth").exists()
