"""A CI job: its home, its environment and its steps, which run outside the sandbox."""

import hashlib
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from harness import git, need, tree
from toolchains.services import DATABASE_ADDRESS, postgres, serving

DEBIAN_MAVEN_PLUGINS = Path("/usr/share/maven-repo/org/apache/maven/plugins")
REGISTRY_SETTINGS = re.compile(
    r"(https?|no)_proxy|.*_ca_(bundle|certs)|ssl_cert_.*|pip_(cert|index_url)"
    r"|uv_default_index|npm_config_registry",
    re.IGNORECASE,
)
"""The variables with which this machine reaches PyPI and npm."""


class Job(ExitStack):
    """The job that a project is tested in. `synapse` runs as one of its steps."""

    def __init__(self, project, synapse, base):
        super().__init__()
        self.project = project
        self.synapse = synapse
        self.base = base
        self.flags = []
        self.values = {}

    def set_up(self):
        """Do all that comes before the check."""
        self._set_path()
        self._start_services()
        self._replace_system_files()
        self.synapse.env |= {name: self._fill(text) for name, text in self.project.env.items()}
        self._publish()
        self._write(self.synapse.home, self.project.home)
        self._write(self.synapse.cwd, self.project.files)
        self.callback(self._step, self.project.teardown)
        self._step(self.project.setup)
        git(self.synapse.cwd, "add", ".")
        git(self.synapse.cwd, "commit", "-qm", "Add the project")

    def run(self, script, folder=None):
        """The exit code and the output of a step."""
        # The harness's proxy is the scripted model, which keeps Synapse off the network.
        env = {name: text for name, text in self.synapse.env.items() if name != "HTTPS_PROXY"}
        env |= {name: os.environ[name] for name in filter(REGISTRY_SETTINGS.fullmatch, os.environ)}
        command = [*self.prefix, "bash", "-ec", self._fill(script)]
        # A daemon would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            code = subprocess.call(command, cwd=folder or self.synapse.cwd, env=env, **streams)
            output.seek(0)
            return SimpleNamespace(code=code, output=output.read())

    def home_files(self):
        """A digest of each file in the home, but for Synapse's own and the daemons'."""
        left_out = [self.synapse.data.name, *self.project.daemon_files]
        return {
            name: hashlib.sha256(repr(entry).encode()).hexdigest()
            for name, entry in tree(self.synapse.home).items()
            if not any(Path(name).is_relative_to(folder) for folder in left_out)
        }

    def changed_files(self):
        status = git(self.synapse.cwd, "status", "--porcelain")
        return [line[3:] for line in status.splitlines()]

    def _set_path(self):
        # The tests' own environment has uv and pytest, which a job must not find there.
        own = os.path.dirname(sys.executable)
        path = os.pathsep.join(folder for folder in os.get_exec_path() if folder != own)
        folders = []
        for program in self.project.programs:
            found = shutil.which(program, path=path)
            need(found, f"{program} is not on PATH: run scripts/toolchains.sh")
            is_hidden = found.startswith("/usr/") and "SYNAPSE_SANDBOX_IMAGE" in self.synapse.env
            need(not is_hidden, f"Docker does not show {found}, and the image has no {program}")
            folders.append(os.path.dirname(found))
        self.synapse.env["PATH"] = os.pathsep.join([*folders, "/usr/bin", "/bin"])
        self.synapse.env["CI"] = "true"
        if "cargo" in self.project.programs:
            # rustup's `cargo` looks for the real one in the home of whoever installed it.
            rustup = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
            if shutil.which("rustup", path=self.synapse.env["PATH"]):
                self.synapse.env["RUSTUP_HOME"] = rustup

    def _start_services(self):
        folder = self.base / "server"
        folder.mkdir()
        self.values["server"] = str(folder)
        self.values["url"] = self.enter_context(serving(folder))
        # Of a plugin's versions, one has a jar. The others only point to it.
        for jar in DEBIAN_MAVEN_PLUGINS.glob("*/*/*.jar"):
            self.values[jar.parent.parent.name] = jar.parent.name
        if self.project.database:
            self.values["port"] = self.enter_context(postgres())
            self.flags = ["--allow-host", f"{self.project.database}:{self.values['port']}"]

    def _replace_system_files(self):
        """Give the job's processes their own `hosts` and `passwd`, in a mount namespace.

        The first names the database. Java finds the home in the second, and ignores HOME.
        """
        need(shutil.which("bwrap"), "Bubblewrap is not installed")
        user = pwd.getpwuid(os.geteuid())
        account = f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::{self.synapse.home}:/bin/sh\n"
        files = {"passwd": account}
        if self.project.database:
            service = f"{DATABASE_ADDRESS} {self.project.database}\n"
            files["hosts"] = service + Path("/etc/hosts").read_text()
        self._write(self.base / "etc", files)
        self.prefix = [shutil.which("bwrap"), "--dev-bind", "/", "/"]
        for name in files:
            self.prefix += ["--ro-bind", str(self.base / "etc" / name), f"/etc/{name}"]
        self.synapse.command = [*self.prefix, *self.synapse.command]

    def _publish(self):
        server = self.base / "server"
        self._write(server, self.project.server)
        for name in self.project.repositories:
            git(server / name, "init", "-q")
            git(server / name, "add", ".")
            git(server / name, "commit", "-qm", "Release")
            git(server / name, "tag", "v1.0.0")
        self._step(self.project.publish, server)

    def _step(self, script, folder=None):
        ran = self.run(script, folder)
        assert ran.code == 0, ran.output

    def _write(self, folder, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(self._fill(text))

    def _fill(self, text):
        return re.sub(r"@([a-z-]+)@", lambda found: self.values[found[1]], text)
