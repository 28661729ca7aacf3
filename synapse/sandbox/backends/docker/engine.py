"""The Docker engine, through its SDK. Every call here blocks, so callers use a thread."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound, NotFound
from docker.utils.socket import frames_iter

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import Blocked
from synapse.core.messages import Json
from synapse.core.text import one_line

STDOUT = 1

_PROGRESS_SECONDS = 3


@contextmanager
def failing_as(what: str, hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        reason = getattr(error, "explanation", None) or getattr(cause, "strerror", None) or error
        message = f"{what}: {one_line(str(reason), 300).rstrip('.')}."
        raise Blocked("no_sandbox", message, hint=hint) from error


class Attachment:
    """The standard streams of a process in a container."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self._socket = getattr(raw, "_sock", raw)
        self._socket.settimeout(None)

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Each piece of output, with the number of its stream."""
        with suppress(OSError, ValueError):
            yield from frames_iter(self._raw, tty=False)  # type: ignore[no-untyped-call]

    def as_socket(self, errors: Callable[[bytes], None]) -> socket.socket:
        """Its standard input and output, without the engine's framing."""
        ours, theirs = socket.socketpair()

        def receive() -> None:
            with suppress(OSError):
                for stream, data in self.frames():
                    (ours.sendall if stream == STDOUT else errors)(data)
                ours.shutdown(socket.SHUT_RDWR)

        def send() -> None:
            with ours, suppress(OSError):
                while data := ours.recv(2**16):
                    self.send(data)
                self._socket.shutdown(socket.SHUT_WR)
                receiving.join()

        (receiving := threading.Thread(target=receive, daemon=True)).start()
        threading.Thread(target=send, daemon=True).start()
        return theirs

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError, AttributeError):
            self._raw._response.close()
        self._socket.close()


class Engine:
    def __init__(self, env: ProcessEnv) -> None:
        hint = "Start Docker, or point DOCKER_HOST at its socket."
        with failing_as("Docker does not answer", hint):
            self.api: Any = docker.from_env(environment=dict(env.variables), timeout=30).api
            self.info: Json = self.api.info()

    def has(self, feature: str) -> bool:
        return f"name={feature}" in (self.info.get("SecurityOptions") or ())

    def image(self, name: str, report: Callable[[str], None]) -> Json:
        """An image's description. It is pulled if it is not here."""
        hint = "Pull it yourself, or name another in SYNAPSE_SANDBOX_IMAGE."
        with failing_as(f"Docker cannot get the image {name}", hint):
            with suppress(ImageNotFound):
                return dict(self.api.inspect_image(name))
            self._pull(name, report)
            return dict(self.api.inspect_image(name))

    def spawn(
        self, container: str, user: str, command: Sequence[str], line: bytes
    ) -> tuple[str, Attachment]:
        """Start a process, which must write nothing until it has read `line`.

        The SDK loses any output that arrives together with the engine's answer.
        """
        created = self.api.exec_create(container, list(command), stdin=True, user=user)
        attachment = Attachment(self.api.exec_start(created, socket=True))
        attachment.send(line + b"\n")
        return created["Id"], attachment

    def remove(self, container: str) -> None:
        """Return once its processes are dead, even if the engine was already removing it."""
        with suppress(DockerException):
            self.api.remove_container(container, force=True, v=True)
            return
        with suppress(NotFound):
            self.api.wait(container, condition="removed", timeout=30)

    def _pull(self, name: str, report: Callable[[str], None]) -> None:
        report(f"Pulling the sandbox image {name}")
        sizes: dict[str, int] = {}
        told = time.monotonic()
        for step in self.api.pull(name, stream=True, decode=True):
            if "error" in step:
                raise DockerException(step["error"])
            if step.get("status") == "Downloading":
                sizes[step["id"]] = step["progressDetail"].get("current", 0)
            if time.monotonic() - told > _PROGRESS_SECONDS:
                told = time.monotonic()
                report(f"Pulling {name}: {sum(sizes.values()) / 1e6:,.0f} MB so far")
        report(f"Pulled {name}")
