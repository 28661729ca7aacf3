"""One living container. It ends when our end of its stdin closes, so even after `kill -9`."""

import asyncio
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from docker.errors import DockerException

from synapse.core.errors import Blocked
from synapse.core.messages import Json
from synapse.core.redaction import overlap
from synapse.sandbox.backends.docker import relay
from synapse.sandbox.backends.docker.engine import STDOUT, Attachment, Engine, failing_as
from synapse.sandbox.shell import Sink

if TYPE_CHECKING:
    from synapse.network.proxy import Proxy

KEEPER = ("/bin/sh", "-c", "command -p cat >/dev/null; exit")
"""Process 1. While it waits for `cat`, it reaps the orphans."""

# The marker comes by stdin, where no list of processes shows it.
_ENTER = """read -r marker; kill -CONT -1 2>/dev/null; echo "$$"; cd "$1" 2>/dev/null || cd /
shell=$(command -v bash || echo /bin/sh)
"""
# `cat` lasts as long as any background job holds the output, which keeps the engine reading it.
_RUN = (
    _ENTER + """{ (exec "$shell" -c -- "$2" </dev/null 2>&1); printf '%s%03d' "$marker" "$?"; }"""
    " 2>/dev/null | command -p cat"
)
# A check's exit code comes from the engine, out of the reach of what it runs.
_RUN_LAST = f'{_ENTER}exec "$shell" -c -- "$2" </dev/null 2>&1'
# Closing a command's stream does not stop it. Its session holds what it split off, too.
_KILL = """read -r _; leader=$1; kill -9 "-$leader"
for file in /proc/[0-9]*/stat; do
    read -r line <"$file" && set -- ${line##*) } && [ "$4" = "$leader" ] && kill -9 "${line%% *}"
done"""
_ATTACH = 'read -r _; exec /bin/sh -c -- "$1"'
_KILLED = 137
_GRACE_SECONDS = 5
_PAUSE = "read -r _; kill -STOP -1"


class Container:
    def __init__(self, engine: Engine, user: str, cwd: Path) -> None:
        self._engine = engine
        self._user = user
        self._cwd = cwd
        self._id: str | None = None
        self._attachments: list[Attachment] = []

    @classmethod
    async def start(
        cls, engine: Engine, options: Json, user: str, cwd: Path, proxy: "Proxy | None"
    ) -> "Container":
        self = cls(engine, user, cwd)
        starting = asyncio.ensure_future(
            asyncio.to_thread(self._start, options, proxy, asyncio.get_running_loop())
        )
        try:
            await asyncio.shield(starting)
        except BaseException:
            await asyncio.gather(starting, return_exceptions=True)
            await self.close()
            raise
        return self

    async def execute(
        self, command: str, sink: Sink, timeout: float | None, *, last: bool
    ) -> int | None:
        output = _Output(sink)
        script, line = (_RUN_LAST, b"") if last else (_RUN, output.marker)

        def begin() -> str:
            process, attachment = self._spawn(script, str(self._cwd), command, line=line)
            threading.Thread(target=output.read, args=(attachment,), daemon=True).start()
            return process

        beginning = asyncio.ensure_future(asyncio.to_thread(begin))
        try:
            process = await asyncio.shield(beginning)
            async with asyncio.timeout(timeout):
                await output.ended.wait()
                if output.exit_code is not None:
                    return output.exit_code
                code = await asyncio.to_thread(self._exit_code, process)
                return code if last else code or _KILLED  # It ended its own wrapper.
        except TimeoutError:
            await asyncio.to_thread(self._kill, output)
            return None
        except asyncio.CancelledError:
            with suppress(ConnectionError):
                await beginning
                await asyncio.to_thread(self._kill, output)
            raise
        finally:
            output.detach()

    async def attach(self, command: str, errors: Sink) -> socket.socket:
        _, attachment = await asyncio.to_thread(self._spawn, _ATTACH, command)
        self._attachments.append(attachment)
        return attachment.as_socket(errors)

    async def pause(self) -> None:
        with suppress(ConnectionError):
            await asyncio.to_thread(self._script, _PAUSE)

    async def close(self) -> None:
        if self._id:
            with failing_as("Docker cannot remove the container"):
                await asyncio.to_thread(self._engine.remove, self._id)
        self._id = None
        for attachment in self._attachments:
            attachment.close()

    def _start(self, options: Json, proxy: "Proxy | None", loop: asyncio.AbstractEventLoop) -> None:
        api = self._engine.api
        with failing_as("Docker cannot start the sandbox", "Its image needs /bin/sh and cat."):
            self._id = api.create_container(**options)["Id"]
            self._attachments = [Attachment(api.attach_socket(self._id, {"stdin": 1, "stream": 1}))]
            api.start(self._id)
            # A remote engine would mount a folder of its own machine, if it had one of that name.
            if (
                self._script(
                    'read -r _; cd "$1" && command -p cat </dev/null && echo ok', str(self._cwd)
                )
                != b"ok\n"
            ):
                raise OSError(f"a command cannot run in {self._cwd}")
            if proxy:
                self._relay(proxy, options["user"], loop)

    def _kill(self, output: "_Output") -> None:
        if output.has_begun.wait(_GRACE_SECONDS) and output.leader:
            self._script(_KILL, str(output.leader))

    def _relay(self, proxy: "Proxy", user: str, loop: asyncio.AbstractEventLoop) -> None:
        doors = [f"{forward.address},{forward.port}" for forward in proxy.forwards]
        source = Path(relay.__file__).read_text("utf-8")
        script = 'read -r _; exec python3 -I -S -c "$@"'
        attachment = self._spawn(script, source, *doors, user=user)[1]
        self._attachments.append(attachment)
        link = relay.Link(
            (data for stream, data in attachment.frames() if stream == STDOUT), attachment.send
        )
        if not link.wait_until_ready():
            raise Blocked(
                "no_sandbox",
                "The relay to the allowed hosts did not start. It needs python3 in the image.",
                hint="Name one that has it in SYNAPSE_SANDBOX_IMAGE, and allow localhost, not ::1.",
            )

        def connected(door: int, connection: socket.socket) -> None:
            loop.call_soon_threadsafe(proxy.serve, proxy.forwards[door], connection)

        threading.Thread(target=link.serve, args=(connected,), daemon=True).start()

    def _spawn(
        self, script: str, *arguments: str, user: str | None = None, line: bytes = b""
    ) -> tuple[str, Attachment]:
        command = ("/bin/sh", "-c", script, "sh", *arguments)
        try:
            return self._engine.spawn(self._id or "", user or self._user, command, line)
        except (DockerException, OSError) as error:
            raise ConnectionError(str(error)) from error

    def _script(self, script: str, *arguments: str) -> bytes:
        attachment = self._spawn(script, *arguments)[1]
        try:
            return b"".join(data for stream, data in attachment.frames() if stream == STDOUT)
        finally:
            attachment.close()

    def _exit_code(self, process: str) -> int:
        """Its stream can close a moment before the engine notes its end."""
        try:
            while (state := self._engine.api.exec_inspect(process))["Running"]:
                time.sleep(0.02)
        except (DockerException, OSError) as error:
            raise ConnectionError(str(error)) from error
        if state["ExitCode"] is None:
            raise ConnectionResetError
        return int(state["ExitCode"])


class _Output:
    """A command's stream: its leader's id, its output, and a marker with its exit code."""

    def __init__(self, sink: Sink) -> None:
        self.marker = os.urandom(16).hex().encode()
        self.ended = asyncio.Event()
        self.has_begun = threading.Event()
        self.leader = 0
        self.exit_code: int | None = None
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._sink: Sink | None = sink
        self._held = b""
        self._failure: OSError | None = None

    def read(self, attachment: Attachment) -> None:
        """Runs in a thread. Later output is read and dropped, so no background writer blocks."""
        for stream, data in attachment.frames():
            with self._lock:
                if stream == STDOUT and self._sink:
                    self._take(self._held + data, self._sink)
        attachment.close()
        self._end()

    def detach(self) -> None:
        with self._lock:
            sink, self._sink = self._sink, None
        if self._failure:
            raise self._failure
        if sink:
            sink(self._held)

    def _take(self, data: bytes, sink: Sink) -> None:
        if not self.leader:
            line, newline, rest = data.partition(b"\n")
            if not newline or not line.isdigit():
                self._held = data[-1000:]
                return
            self.leader, data = int(line), rest
            self.has_begun.set()
        output, marker, code = data.partition(self.marker)
        held = len(marker + code) if marker else overlap(data, self.marker)
        self._held = data[len(data) - held :]
        try:
            sink(output if marker else data[: len(data) - held])
        except OSError as error:  # The disk is full.
            self._failure, code = error, b"001"
        if len(code) >= 3:
            self.exit_code = int(code[:3]) if code[:3].isdigit() else None
            self._sink = None
            self._end()

    def _end(self) -> None:
        self.has_begun.set()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.ended.set)
