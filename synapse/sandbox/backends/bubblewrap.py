"""The Bubblewrap backend: private namespaces, no capabilities, and only the listed mounts."""

import asyncio
import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from synapse.core.errors import Blocked
from synapse.core.events import Emit
from synapse.core.text import one_line
from synapse.sandbox.confinement import Confinement
from synapse.sandbox.mounts import MASK, Mount, private_mounts, system_mounts, workspace_mounts
from synapse.sandbox.shell import Runner
from synapse.sandbox.supervised import INTERPRETER, SUPERVISOR, Supervised
from synapse.workspace.location import find_program
from synapse.workspace.processes import spawn

_SUPERVISOR_INSIDE = "/.supervisor.py"
_ISOLATION = (
    *("--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--new-session", "--die-with-parent", "--as-pid-1"),
    # With any capability left, root could remount a read-only folder as writable.
    *("--cap-drop", "ALL"),
    # Root needs no capability to write to /proc/sys.
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
    *("--perms", "1777", "--tmpfs", "/dev/shm"),
)


async def open_sandbox(
    confinement: Confinement, folder: Path, emit: Emit, stack: AsyncExitStack
) -> "Bubblewrap":
    """Return the Bubblewrap backend, once a trial sandbox has started."""
    bubblewrap = Bubblewrap(confinement)
    await bubblewrap.probe()
    return bubblewrap


class Bubblewrap:
    """Each start is a new sandbox, with the same view of the host."""

    def __init__(self, confinement: Confinement) -> None:
        env, roots = confinement.env, confinement.boundary.roots
        program, bash = (find_program(name, env, roots) for name in ("bwrap", "bash"))
        if program is None or bash is None:
            name, package = ("bash", "bash") if program else ("Bubblewrap (bwrap)", "bubblewrap")
            hint = f"On Debian or Ubuntu: sudo apt-get install {package}."
            raise Blocked("no_sandbox", f"{name} is not installed.", hint=hint)
        self._program = program
        self._bash = bash
        self._confinement = confinement
        self._system = system_mounts()
        self._owner = confinement.owner

    async def probe(self) -> None:
        """Prove that a sandbox starts here, or raise an error that says how to mend it."""
        complaint = await self._try_to_start()
        if complaint and self._owner:  # Root in a container may be unable to change user.
            self._owner = None
            complaint = await self._try_to_start()
        if complaint:
            raise Blocked(
                "no_sandbox",
                f"Bubblewrap cannot start one here: {one_line(complaint, 300).rstrip('.')}.",
                hint=mend_for(complaint, _apparmor_restricts()),
            )
        if self._owner:
            self._confinement.share_saved_output()

    async def start(self, *, writable: bool = True) -> Runner:
        proxy, mounts = self._confinement.proxy, await self._confinement.mounts(writable=writable)
        doors = " ".join(
            f"{forward.address},{forward.port}" for forward in (proxy.forwards if proxy else ())
        )
        arguments = (str(self._bash), doors, *map(str, self._owner or ()))
        command = (str(INTERPRETER), "-I", "-S", _SUPERVISOR_INSIDE, *arguments)
        return await Supervised.start(partial(self._spawn, mounts, command), proxy)

    def version(self) -> int:
        return self._confinement.version()

    async def sweep(self, *, deep: bool) -> list[str]:
        return await self._confinement.sweep(deep=deep)

    async def _try_to_start(self) -> str | None:
        confinement = self._confinement
        mounts = private_mounts(confinement.home, confinement.toolchains)
        mounts += workspace_mounts(confinement.boundary)
        try:
            process = await self._spawn(mounts, (str(self._bash), "-c", ":"), None)
        except OSError as error:
            return str(error)
        complaint = (await process.communicate())[1].decode(errors="replace")
        return (complaint or f"exit code {process.returncode}") if process.returncode else None

    async def _spawn(
        self, mounts: list[Mount], command: Sequence[str], control: socket.socket | None
    ) -> asyncio.subprocess.Process:
        with _MemoryFiles() as files:
            options = self._options(self._system + mounts, files)
            listed = files.add(b"".join(os.fsencode(option) + b"\0" for option in options))
            return await spawn(
                self._program,
                *("--args", listed, "--"),
                *command,
                env={},  # bwrap runs on the host, where LD_LIBRARY_PATH could reach the workspace.
                cwd="/",
                stdin=control.fileno() if control else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
                pass_fds=files.descriptors,
            )

    def _options(self, mounts: list[Mount], files: "_MemoryFiles") -> list[str]:
        options = [*_ISOLATION]
        if self._owner:
            options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        else:
            options += ["--unshare-user-try"]
        for mount in _in_order(mounts):
            options += _mount_options(mount, files)
        options += ["--perms", "0444", "--ro-bind-data", files.add(SUPERVISOR.read_bytes())]
        options += [_SUPERVISOR_INSIDE]
        for path in (*(mount.path for mount in mounts if mount.kind == "hidden"), "/"):
            options += ["--remount-ro", str(path)]
        for name, value in (self._confinement.variables | self._confinement.given).items():
            options += ["--setenv", name, value]
        return [*options, "--chdir", str(self._confinement.env.cwd)]


def _in_order(mounts: list[Mount]) -> Iterator[Mount]:
    """Outer folders come first, or they would cover what is mounted inside them.

    Pins are mounted and then covered on purpose. A mount point cannot be renamed even then, and
    files can still be renamed into it, which they could not across a mount.
    """
    mounts = sorted(mounts, key=lambda mount: len(mount.path.parts))
    pins = [mount for mount in mounts if mount.kind == "pin"]
    for mount in mounts:
        if mount.kind == "write" and (inside := [p for p in pins if mount.path in p.path.parents]):
            yield from (mount, *inside)
        if mount.kind != "pin":
            yield mount


def _mount_options(mount: Mount, files: "_MemoryFiles") -> list[str]:
    path, source = str(mount.path), str(mount.source or mount.path)
    # Left to itself, bwrap may make parents that only their creator can enter.
    parent = ["--dir", str(mount.path.parent)]
    match mount.kind:
        case "read":
            return [*parent, "--ro-bind", source, path]
        case "write":
            return [*parent, "--bind", source, path]
        case "scratch" | "hidden":
            return [*parent, "--perms", "1777", "--tmpfs", path]
        case "pin":
            return ["--ro-bind", source, path]
        case "mask":
            return ["--ro-bind", str(MASK), path]
        case "link":
            return ["--symlink", os.fsdecode(mount.content), path]
        case "file":
            return [*parent, "--perms", "0444", "--ro-bind-data", files.add(mount.content), path]


class _MemoryFiles(ExitStack):
    """Data handed to bwrap by descriptor, so that it is on no disk and in no process list."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptors: list[int] = []

    def add(self, data: bytes) -> str:
        file = self.enter_context(_in_memory())
        file.write(data)
        file.seek(0)
        self.descriptors.append(file.fileno())
        return str(file.fileno())


def _in_memory() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # conda's Pythons lack it.
        return open(os.memfd_create("synapse"), "w+b")
    return tempfile.TemporaryFile(dir="/dev/shm")


def _apparmor_restricts() -> bool:
    setting = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    return os.access(setting, os.R_OK) and setting.read_text().strip() == "1"


def mend_for(complaint: str, apparmor_restricts: bool) -> str:
    """What to do about an error that bwrap printed."""
    if "/dev/shm/" in complaint:
        return "This Python cannot make files in memory, so /dev/shm must be writable."
    if "Unknown option" in complaint:
        return "Upgrade Bubblewrap to 0.5 or later."
    if apparmor_restricts and ("uid map" in complaint or "RTM_NEW" in complaint):
        return (
            "AppArmor restricts user namespaces. Allow them with: "
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0."
        )
    if any(words in complaint for words in ("namespace", "not permitted", "Permission denied")):
        return (
            "Allow user namespaces. For a job in a container, start it with --security-opt "
            "seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined."
        )
    return "Check that `bwrap --unshare-all --ro-bind / / true` works."
