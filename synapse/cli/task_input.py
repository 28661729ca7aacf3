"""Gathers the task from arguments, files and stdin."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from synapse.core.errors import InvalidError
from synapse.core.events import Emit, Warned
from synapse.core.text import decode
from synapse.runtime.options import Attachment, Task

MAX_INPUT = 64 * 2**20
FIRST_BYTE_SECONDS = 10

_STDIN = 0


@dataclass(frozen=True)
class TaskInput:
    words: list[str]
    files: list[Path]
    use_stdin: bool

    async def read(self, emit: Emit) -> Task:
        attachments = [Attachment(str(path), await _read_file(path)) for path in self.files]
        words = [word for word in self.words if word != "-"]
        prompt = decode(os.fsencode(" ".join(words))).strip()
        is_asked_for = "-" in self.words
        if not (is_asked_for or (self.use_stdin and not os.isatty(_STDIN))):
            return Task(prompt, attachments)
        if not words:
            return Task(decode(await _read_all(_STDIN, "stdin")).strip(), attachments)
        if prompt and (is_asked_for or await _begins_in_time(emit)):
            text = decode(await _read_all(_STDIN, "stdin"))
            attachments += [Attachment("stdin", text)] if text.strip() else []
        return Task(prompt, attachments)


async def readable(descriptor: int) -> None:
    """Wait, cancellably, until reading would not block."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, ready.set)
    except OSError:  # A regular file, which cannot be watched and is always ready.
        return await asyncio.sleep(0)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def _begins_in_time(emit: Emit) -> bool:
    try:
        await asyncio.wait_for(readable(_STDIN), FIRST_BYTE_SECONDS)
    except TimeoutError:
        emit(
            Warned(
                f"stdin was silent for {FIRST_BYTE_SECONDS} s, so the run goes on without it. "
                "Add `-` to wait for it, or `--no-stdin` to skip the wait."
            )
        )
        return False
    return True


async def _read_file(path: Path) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise InvalidError("input", f"Cannot read {path}: {error.strerror}.") from None
    try:
        data = await _read_all(descriptor, str(path))
    finally:
        os.close(descriptor)
    if b"\0" in data:
        raise InvalidError("input", f"{path} is binary or UTF-16.", hint="Attach UTF-8 text.")
    return decode(data)


async def _read_all(descriptor: int, name: str) -> bytes:
    data = bytearray()
    while len(data) <= MAX_INPUT:
        await readable(descriptor)
        try:
            chunk = os.read(descriptor, 2**20)
        except OSError as error:
            raise InvalidError("input", f"Cannot read {name}: {error.strerror}.") from None
        if not chunk:
            return bytes(data)
        data += chunk
    raise InvalidError(
        "input",
        f"{name} is larger than 64 MiB.",
        hint="Save it in the workspace and name the file in the prompt.",
    )
