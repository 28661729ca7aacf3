"""Gathers the task from arguments, files and stdin."""

import asyncio
import os
from pathlib import Path

from synapse.config.settings import read_json
from synapse.core.errors import InvalidError
from synapse.core.events import Emit, Warned
from synapse.core.frozen import Frozen
from synapse.core.images import MAX_IMAGE_BYTES, Image, image_type
from synapse.core.messages import Json
from synapse.core.text import decode
from synapse.runtime.options import Attachment, Task
from synapse.store.spool import CHUNK, Spool

MAX_INPUT = 64 * 2**20
FIRST_BYTE_SECONDS = 10

_STDIN = 0


class TaskInput(Frozen):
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
            text = _as_text(await _read_all(_STDIN, "stdin"))
            if isinstance(text, Spool):
                return Task(text.ends(), attachments, text)
            return Task(text.strip(), attachments)
        if prompt and (is_asked_for or await _begins_in_time(emit)):
            spool = await _read_all(_STDIN, "stdin")
            content = _as_image(spool, "stdin") or _as_text(spool)
            if isinstance(content, Image) or any(map(str.strip, spool.text())):
                attachments.append(Attachment("stdin", content))
        return Task(prompt, attachments)


def read_schema(path: Path) -> Json:
    document = read_json(path)
    if document is None:
        raise InvalidError("input", f"Cannot read {path}: No such file or directory.")
    return document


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
        async with asyncio.timeout(FIRST_BYTE_SECONDS):
            await readable(_STDIN)
    except TimeoutError:
        emit(
            Warned(
                f"stdin was silent for {FIRST_BYTE_SECONDS} s, so the run goes on without it. "
                "Add `-` to wait for it, or `--no-stdin` to skip the wait."
            )
        )
        return False
    return True


async def _read_file(path: Path) -> str | Spool | Image:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise InvalidError("input", f"Cannot read {path}: {error.strerror}.") from None
    try:
        spool = await _read_all(descriptor, str(path))
    finally:
        os.close(descriptor)
    if image := _as_image(spool, str(path)):
        return image
    if any(b"\0" in chunk for chunk in spool.raw()):
        hint = "Attach UTF-8 text, or a PNG, JPEG, GIF or WebP image."
        raise InvalidError("input", f"{path} is binary or UTF-16.", hint=hint)
    return _as_text(spool)


def _as_text(spool: Spool) -> str | Spool:
    return spool if spool.size > CHUNK else "".join(spool.text())


def _as_image(spool: Spool, name: str) -> Image | None:
    media_type = image_type(next(spool.raw(), b""))
    if media_type and spool.size > MAX_IMAGE_BYTES:
        raise InvalidError(
            "input", f"{name} is an image of more than 20 MiB.", hint="Scale it down."
        )
    return Image.of(media_type, b"".join(spool.raw())) if media_type else None


async def _read_all(descriptor: int, name: str) -> Spool:
    spool = Spool()
    while spool.size <= MAX_INPUT:
        await readable(descriptor)
        try:
            if not (chunk := os.read(descriptor, CHUNK)):
                return spool
            spool.add(chunk)
        except OSError as error:
            raise InvalidError("input", f"Cannot take in {name}: {error.strerror}.") from None
    raise InvalidError(
        "input",
        f"{name} is larger than 64 MiB.",
        hint="Save it in the workspace and name the file in the prompt.",
    )
