"""Turns the run's confinement into a container: no network, no capabilities, a read-only root."""

import asyncio
import os
import posixpath
from contextlib import AsyncExitStack
from pathlib import Path

from synapse.core.errors import InvalidError
from synapse.core.events import Emit, Progressed
from synapse.core.messages import Json
from synapse.sandbox import environment
from synapse.sandbox.backends.docker.container import KEEPER, Container
from synapse.sandbox.backends.docker.engine import Engine
from synapse.sandbox.confinement import Confinement
from synapse.sandbox.mounts import MASK, Mount
from synapse.sandbox.shell import Runner
from synapse.store.files import make_private_folder

DEFAULT_IMAGE = "python:3.13"

_NOBODY = 65534


async def open_sandbox(
    confinement: Confinement, folder: Path, emit: Emit, stack: AsyncExitStack
) -> "Docker":
    """Return the Docker backend, once a container has started."""
    docker = Docker(confinement, folder, emit)
    stack.push_async_callback(docker.aclose)
    await docker.probe()
    return docker


class Docker:
    def __init__(self, confinement: Confinement, folder: Path, emit: Emit) -> None:
        """`folder` takes the files that are mounted in place of others."""
        self._confinement = confinement
        self._folder = folder
        self._emit = emit
        self._spare: Container | None = None

    async def probe(self) -> None:
        """Prove that a container starts. The first shell that is asked for gets that one."""
        env, loop = self._confinement.env, asyncio.get_running_loop()

        def report(text: str) -> None:
            loop.call_soon_threadsafe(self._emit, Progressed(text))

        self._engine = await asyncio.to_thread(Engine, env)
        name = env.variable("SYNAPSE_SANDBOX_IMAGE") or DEFAULT_IMAGE
        self._image = await asyncio.to_thread(self._engine.image, name, report)
        self._confinement.share_saved_output()
        self._spare = await self._start()
        if self._confinement.shared:  # The tree may have changed by the time of a check.
            await self.aclose()

    async def start(self, *, writable: bool = True) -> Runner:
        if not writable:
            return await self._start(writable=False)
        if self.version():  # The spare was made from the first.
            await self.aclose()
        spare, self._spare = self._spare, None
        return spare or await self._start()

    def version(self) -> int:
        return self._confinement.version()

    async def sweep(self, *, deep: bool) -> list[str]:
        return await self._confinement.sweep(deep=deep)

    async def aclose(self) -> None:
        if spare := self._spare:
            self._spare = None
            await spare.close()

    async def _start(self, *, writable: bool = True) -> Container:
        confinement = self._confinement
        # A rootless engine maps its root to the caller, and every other user to a stranger.
        caller = confinement.owner or (os.geteuid(), os.getegid())
        uid, gid = (0, 0) if self._engine.has("rootless") else caller
        options = {
            "image": self._image["Id"],
            "entrypoint": KEEPER,
            # As another user than the commands, process 1 is out of their reach.
            "user": "{0}:{0}".format(_NOBODY - 1 if uid == _NOBODY else _NOBODY),
            "environment": self._environment(),
            "labels": {"synapse.workspace": ascii(str(confinement.boundary.root))[1:-1]},
            "working_dir": "/",
            "stdin_open": True,
            "healthcheck": {"test": ["NONE"]},
            "use_config_proxy": False,  # The user's proxy settings may hold a password.
            "host_config": self._host_config(await confinement.mounts(writable=writable), uid, gid),
        }
        user, cwd = f"{uid}:{gid}", confinement.env.cwd
        return await Container.start(self._engine, options, user, cwd, confinement.proxy)

    def _host_config(self, mounts: list[Mount], uid: int, gid: int) -> Json:
        env, info = self._confinement.env, self._engine.info
        scratch = _scratch_folders(mounts)
        tmpfs = {str(path): f"rw,exec,mode=1777,uid={uid},gid={gid}" for path in scratch}
        tmpfs |= {str(m.path): f"ro,uid={uid},gid={gid}" for m in mounts if m.kind == "hidden"}
        # Of two mounts at one path Docker takes neither, and the later is the stricter.
        binds = {m.path: self._bind(m) for m in mounts if str(m.path) not in tmpfs}
        megabytes = env.integer("SYNAPSE_SANDBOX_MEMORY_MB", 4096, minimum=16)
        return {
            "NetworkMode": "none",
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges", "label=disable"],
            "UsernsMode": "host" if self._engine.has("userns") else "",
            "PidsLimit": env.integer("SYNAPSE_SANDBOX_PIDS", 4096, minimum=16),
            **({"Memory": megabytes * 2**20} if info.get("MemoryLimit") else {}),
            **({"MemorySwap": megabytes * 2**20} if info.get("SwapLimit") else {}),
            "ShmSize": 2**30,
            "AutoRemove": True,
            "LogConfig": {"Type": "none"},
            "Tmpfs": tmpfs,
            "Mounts": list(binds.values()),
        }

    def _bind(self, mount: Mount) -> Json:
        source = mount.source or mount.path
        if mount.kind in ("mask", "file"):
            # Docker Desktop shares the home folder with its engine, but maybe not our package.
            make_private_folder(self._folder)
            source = self._folder / ("mask" if mount.kind == "mask" else os.urandom(8).hex())
            if not source.exists():
                source.write_bytes(MASK.read_bytes() if mount.kind == "mask" else mount.content)
                source.chmod(0o444)
        if any("\ud800" <= character <= "\udfff" for character in str(mount.path)):
            raise InvalidError("workspace", f"Docker cannot mount {mount.path!r}: it is not UTF-8.")
        is_writable = mount.kind in ("write", "pin")
        return {
            "Type": "bind",
            "Source": str(source),
            "Target": str(mount.path),
            "ReadOnly": not is_writable,
        }

    def _environment(self) -> dict[str, str]:
        """The image's own toolchains come before the host's, but after the workspace's."""
        confinement = self._confinement
        entries = (self._image.get("Config") or {}).get("Env") or ()
        image = dict(entry.partition("=")[::2] for entry in entries)
        ours = confinement.variables
        folders = [
            Path(entry) for entry in ours["PATH"].split(os.pathsep) if posixpath.isabs(entry)
        ]
        own = [
            path for path in folders if any(map(path.is_relative_to, confinement.boundary.roots))
        ]
        lent = [path for path in folders if any(map(path.is_relative_to, confinement.toolchains))]
        path = ":".join([*map(str, own), image.get("PATH", environment.PATH), *map(str, lent)])
        # The image may lack the user's locale.
        kept = {name: ours[name] for name in ours if name not in image and name[:3] != "LC_"}
        fixed = environment.for_sandbox({}, ours["HOME"]) | {"PATH": path}
        return {"USER": "agent"} | kept | fixed | confinement.given


def _scratch_folders(mounts: list[Mount]) -> set[Path]:
    """With the folders that lead to a mount inside one, which Docker would make for root alone."""
    scratch = {mount.path for mount in mounts if mount.kind == "scratch"}
    bound = {mount.path for mount in mounts} - scratch
    parents = {
        parent for path in bound if bound.isdisjoint(path.parents) for parent in path.parents
    }
    inside = {path for path in parents if not scratch.isdisjoint(path.parents)}
    return (scratch - bound) | inside
