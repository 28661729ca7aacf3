"""Runs commands in one Docker container.

The container exits when Synapse's end of its stdin closes, so it does not outlive a `kill -9`.
"""

import asyncio
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from docker.errors import DockerException

from synapse.core.errors import Blocked
from synapse.core.messages import Json
from synapse.sandbox.backends.docker import relay
from synapse.sandbox.backends.docker.engine import Attachment, Engine, translate_errors
from synapse.sandbox.backends.docker.output import CommandOutput
from synapse.sandbox.shell import Sink

if TYPE_CHECKING:
    from synapse.network.proxy import Proxy

ENTRYPOINT = ("/bin/sh", "-c", "command -p cat >/dev/null; exit")
"""The container's process 1. It reaps orphans while it waits for `cat` to read all of stdin."""

# Every script starts by reading a line, as `Engine.spawn` requires.

# Continues suspended processes, prints its pid, and enters the folder $1. The marker comes through
# stdin, where no process list shows it.
_PRELUDE = """read -r marker; kill -CONT -1 2>/dev/null; echo "$$"; cd "$1" 2>/dev/null || cd /
shell=$(command -v bash || echo /bin/sh)
"""
# Runs the command $2, then prints the marker and the exit code. `cat` lasts as long as any
# background job holds the output open, which keeps the engine reading it.
_RUN_SCRIPT = (
    _PRELUDE + """{ (exec "$shell" -c -- "$2" </dev/null 2>&1); printf '%s%03d' "$marker" "$?"; }"""
    " 2>/dev/null | command -p cat"
)
# Runs a last command, such as a check. Its exit code comes from the engine, so nothing that the
# command runs can forge it.
_RUN_LAST_SCRIPT = f'{_PRELUDE}exec "$shell" -c -- "$2" </dev/null 2>&1'
# Kills the whole session of the leader $1, including the process groups that it split off.
# Closing a command's stream would not stop it.
_KILL_SCRIPT = """read -r _; leader=$1; kill -9 "-$leader"
for file in /proc/[0-9]*/stat; do
    read -r line <"$file" && set -- ${line##*) } && [ "$4" = "$leader" ] && kill -9 "${line%% *}"
done"""
_ATTACH_SCRIPT = 'read -r _; exec /bin/sh -c -- "$1"'
_PAUSE_SCRIPT = "read -r _; kill -STOP -1"
_PROBE_SCRIPT = 'read -r _; cd "$1" && command -p cat </dev/null && echo ok'
_RELAY_SCRIPT = 'read -r _; exec python3 -I -S -c "$@"'

_EXIT_KILLED = 137
_GRACE_SECONDS = 5


class Container:
    """A `Runner` that starts each command with `docker exec` in one container."""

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
        """Create and start a container. If that fails or is cancelled, remove it again."""
        container = cls(engine, user, cwd)
        starting = asyncio.ensure_future(
            asyncio.to_thread(container._create, options, proxy, asyncio.get_running_loop())
        )
        try:
            await asyncio.shield(starting)
        except BaseException:
            await asyncio.gather(starting, return_exceptions=True)
            await container.close()
            raise
        return container

    async def execute(
        self, command: str, sink: Sink, timeout: float | None, *, last: bool
    ) -> int | None:
        output = CommandOutput(sink)
        starting = asyncio.ensure_future(
            asyncio.to_thread(self._start_command, command, output, last=last)
        )
        try:
            exec_id = await asyncio.shield(starting)
            async with asyncio.timeout(timeout):
                await output.ended.wait()
                if output.exit_code is not None:
                    return output.exit_code
                exit_code = await asyncio.to_thread(self._wait_for_exit_code, exec_id)
                if last:
                    return exit_code
                return exit_code or _EXIT_KILLED  # No marker: the command killed its own wrapper.
        except TimeoutError:
            await asyncio.to_thread(self._kill_command, output)
            return None
        except asyncio.CancelledError:
            with suppress(ConnectionError):
                await starting
                await asyncio.to_thread(self._kill_command, output)
            raise
        finally:
            output.detach()

    async def attach(self, command: str, errors: Sink) -> socket.socket:
        _, attachment = await asyncio.to_thread(self._spawn, _ATTACH_SCRIPT, command)
        self._attachments.append(attachment)
        return attachment.as_socket(errors)

    async def suspend(self) -> None:
        with suppress(ConnectionError):
            await asyncio.to_thread(self._run_script, _PAUSE_SCRIPT)

    async def close(self) -> None:
        if self._id:
            with translate_errors("Docker cannot remove the container"):
                await asyncio.to_thread(self._engine.remove, self._id)
        self._id = None
        for attachment in self._attachments:
            attachment.close()

    # The methods below block, so they are called in a thread.

    def _create(
        self, options: Json, proxy: "Proxy | None", loop: asyncio.AbstractEventLoop
    ) -> None:
        api = self._engine.api
        hint = "Its image needs /bin/sh and cat."
        with translate_errors("Docker cannot start the sandbox", hint):
            self._id = api.create_container(**options)["Id"]
            self._attachments = [Attachment(api.attach_socket(self._id, {"stdin": 1, "stream": 1}))]
            api.start(self._id)
            # A remote engine would mount a folder of its own machine, if it had one of that name.
            if self._run_script(_PROBE_SCRIPT, str(self._cwd)) != b"ok\n":
                raise OSError(f"a command cannot run in {self._cwd}")
            if proxy:
                self._start_relay(proxy, options["user"], loop)

    def _start_relay(self, proxy: "Proxy", user: str, loop: asyncio.AbstractEventLoop) -> None:
        """Run `relay.py` in the container, and pass each of its connections to the proxy."""
        # Nothing in a container may add an address, so only the HTTP proxy leads to the others.
        forwards = [forward for forward in proxy.forwards if forward.is_on_loopback]
        ports = [f"{forward.address},{forward.port}" for forward in forwards]
        source = Path(relay.__file__).read_text("utf-8")
        _, attachment = self._spawn(_RELAY_SCRIPT, source, *ports, user=user)
        self._attachments.append(attachment)
        multiplexer = relay.Multiplexer(attachment.stdout_chunks(), attachment.send)
        if not multiplexer.wait_until_ready():
            raise Blocked(
                "no_sandbox",
                "The relay to the allowed hosts did not start. It needs python3 in the image.",
                hint="Name one that has it in SYNAPSE_SANDBOX_IMAGE, and allow localhost, not ::1.",
            )

        def on_connect(port_index: int, connection: socket.socket) -> None:
            loop.call_soon_threadsafe(proxy.serve, forwards[port_index], connection)

        threading.Thread(target=multiplexer.serve, args=(on_connect,), daemon=True).start()

    def _start_command(self, command: str, output: CommandOutput, *, last: bool) -> str:
        """Start a command and a thread that reads its output. Return the exec id."""
        cwd = str(self._cwd)
        if last:
            exec_id, attachment = self._spawn(_RUN_LAST_SCRIPT, cwd, command)
        else:
            exec_id, attachment = self._spawn(_RUN_SCRIPT, cwd, command, first_line=output.marker)
        threading.Thread(target=output.read, args=(attachment,), daemon=True).start()
        return exec_id

    def _kill_command(self, output: CommandOutput) -> None:
        if output.started.wait(_GRACE_SECONDS) and output.leader_pid:
            self._run_script(_KILL_SCRIPT, str(output.leader_pid))

    def _spawn(
        self, script: str, *arguments: str, user: str | None = None, first_line: bytes = b""
    ) -> tuple[str, Attachment]:
        """Start a shell script, and return its exec id and streams."""
        command = ("/bin/sh", "-c", script, "sh", *arguments)
        try:
            return self._engine.spawn(self._id or "", user or self._user, command, first_line)
        except (DockerException, OSError) as error:
            raise ConnectionError(str(error)) from error

    def _run_script(self, script: str, *arguments: str) -> bytes:
        """Run a shell script to its end, and return its standard output."""
        _, attachment = self._spawn(script, *arguments)
        try:
            return b"".join(attachment.stdout_chunks())
        finally:
            attachment.close()

    def _wait_for_exit_code(self, exec_id: str) -> int:
        """Poll for a process's exit code: its stream can close before the engine sees it exit."""
        api = self._engine.api
        try:
            state = api.exec_inspect(exec_id)
            while state["Running"]:
                time.sleep(0.02)
                state = api.exec_inspect(exec_id)
        except (DockerException, OSError) as error:
            raise ConnectionError(str(error)) from error
        if state["ExitCode"] is None:
            raise ConnectionResetError
        return int(state["ExitCode"])
