"""Makes the job's caches writable, on a new layer for each sandbox."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from synapse.config.ecosystems import all_ecosystems
from synapse.core.errors import Blocked
from synapse.sandbox.job.files import JobFiles
from synapse.sandbox.mounts import Mount
from synapse.sandbox.shell import Runner, Sandbox
from synapse.store.files import make_private_folder
from synapse.workspace.copy import give_owner
from synapse.workspace.files import real_path
from synapse.workspace.overlay import Overlay, can_be_lower_layer


class CacheLayers:
    """Turns the read-only mounts of caches into overlays, whose writes go into `folder`.

    The folder must be removed when the run ends. If it `is_off`, the caches stay read-only.
    """

    def __init__(self, files: JobFiles, folder: Path, workspace: Path, *, is_off: bool) -> None:
        self._files = files
        self._folder = folder
        self._workspace = workspace.stat()
        self._lock = asyncio.Lock()
        self._lower_layers: dict[Path, list[Path]] = {}
        self._overlays: list[Overlay] = []
        self._caches: dict[Path, Path] = {}
        """The caches that can have a layer, by their real paths and as they are spelled."""
        for path in files.caches:
            source = real_path(path)
            if not is_off and can_be_lower_layer(source):
                self._caches[path] = self._caches[source] = source
        self.is_unproven = bool(self._caches)
        """Whether overlays are to be used, and no sandbox has started on them yet."""
        self.was_tried = False
        self.is_volatile = os.geteuid() == 0
        """A volatile overlay that Docker mounts leaves files that only root can remove."""

    async def added_to(self, mounts: list[Mount]) -> list[Mount]:
        """Return `mounts` with a new, empty layer on each cache that can have one."""
        if not self._caches:
            return mounts
        async with self._lock:
            try:
                return await asyncio.to_thread(lambda: list(map(self._with_layer, mounts)))
            except OSError:
                self.give_up()
                return mounts

    def give_up(self) -> None:
        """Leave the caches read-only from now on."""
        self._caches = {}
        self.is_unproven = False

    def clear_work_folders(self) -> list[Overlay]:
        """Empty each overlay's work folder, and return the overlays for which that failed."""
        overlays = []
        for overlay in self._overlays:
            kernel_folder = overlay.work / "work"
            with suppress(OSError):
                kernel_folder.rmdir()
            if kernel_folder.exists():
                overlays.append(replace(overlay, is_volatile=False))
        return overlays

    def variables(self) -> dict[str, str]:
        """Return the variables that let tools work with the caches that have no layer."""
        locations = self._files.locations
        read_only = self._files.caches - self._caches.keys()
        variables = {}
        for row in all_ecosystems():
            if read_only and not read_only.isdisjoint(locations.paths(row.caches)):
                for name, value in row.without_overlay.items():
                    variables[name] = locations.expand(value) or value
        return variables

    def _with_layer(self, mount: Mount) -> Mount:
        source = self._caches.get(mount.path)
        if not (source and mount.kind == "read" and mount.source == source):
            return mount
        self.was_tried = True
        make_private_folder(self._folder)
        if source not in self._lower_layers:
            self._lower_layers[source] = [*self._owner_layers(source), source]
        overlay = Overlay.create(self._lower_layers[source], self._new_folder())
        give_owner(overlay.upper, self._workspace)
        self._overlays.append(overlay)
        overlay = replace(overlay, is_volatile=self.is_volatile, may_use_memory=True)
        return Mount("overlay", mount.path, overlay=overlay)

    def _owner_layers(self, cache: Path) -> list[Path]:
        """Return a layer that makes a cache the commands' own, if root runs them as another."""
        if os.geteuid() != 0 or cache.stat().st_uid == self._workspace.st_uid:
            return []
        from synapse.sandbox.job.owner_layer import make_owner_layer

        layer = self._new_folder()
        make_owner_layer(cache, layer, (self._workspace.st_uid, self._workspace.st_gid))
        return [layer]

    def _new_folder(self) -> Path:
        return self._folder / os.urandom(6).hex()


class FallbackSandbox:
    """A `Sandbox` that leaves the caches read-only if its first start on overlays fails.

    A trial start would tell the same, but would slow every run. `after_start` is called each time
    that a sandbox has started.
    """

    def __init__(
        self, sandbox: Sandbox, layers: CacheLayers, after_start: Callable[[], None]
    ) -> None:
        self._after_start = after_start
        self._sandbox = sandbox
        self._layers = layers

    async def start(self, *, writable: bool = True, roots: Sequence[Mount] = ()) -> Runner:
        if roots and self._layers.is_unproven:  # Those may be overlays, which mount only once.
            trial = await self.start(writable=False)
            await trial.close()
        return await self._start(partial(self._sandbox.start, writable=writable, roots=roots))

    async def start_for_commands(self) -> Runner:
        return await self._start(self._sandbox.start_for_commands)

    def mount_generation(self) -> int:
        return self._sandbox.mount_generation()

    async def collect_refusals(self, *, deep: bool) -> list[str]:
        return await self._sandbox.collect_refusals(deep=deep)

    async def clean_up(self, workspace: Sequence[Path]) -> None:
        """Let an unprivileged user remove the layers that Docker mounted. No sandbox may run.

        Deleting a cached file leaves a file of root's in the work folder. A new mount clears it.
        """
        if self._layers.is_volatile or not (overlays := self._layers.clear_work_folders()):
            return
        self._layers.give_up()
        roots = [Mount("read", path) for path in workspace]
        roots += [Mount("overlay", Path("/", each.folder.name), overlay=each) for each in overlays]
        with suppress(Blocked, OSError):
            runner = await self._sandbox.start(writable=False, roots=roots)
            await runner.close()
        self._layers.clear_work_folders()

    async def _start(self, start: Callable[[], Awaitable[Runner]]) -> Runner:
        runner = await self._start_with_fallback(start)
        self._after_start()
        return runner

    async def _start_with_fallback(self, start: Callable[[], Awaitable[Runner]]) -> Runner:
        if not self._layers.is_unproven:
            return await start()
        try:
            runner = await start()
        except (Blocked, OSError):
            self._layers.give_up()
            return await start()
        self._layers.is_unproven = False
        return runner
