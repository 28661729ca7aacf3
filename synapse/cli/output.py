"""Writing to stdout and stderr: whole, as text only, and quietly if nobody is reading."""

import json
import os
import select
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from synapse.core.text import inert, one_line

if TYPE_CHECKING:
    from synapse.config.process_env import ProcessEnv

STDOUT, STDERR = 1, 2


def prepare_streams() -> None:
    """Fill any closed standard stream, or the next file opened would take its place."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        pass
    os.close(descriptor)


def is_watched(env: "ProcessEnv") -> bool:
    """Whether a person sees stderr, on a terminal that can be drawn on."""
    return os.isatty(STDERR) and env.variable("TERM") != "dumb" and not env.variable("CI")


def write(descriptor: int, text: str | bytes) -> bool:
    """Write all of `text`, however slow the reader is. False if the reader has gone."""
    data = memoryview(text.encode(errors="replace") if isinstance(text, str) else text)
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Node leaves the pipes that it shares non-blocking.
            select.select([], [descriptor], [])
        except (BrokenPipeError, ConnectionResetError):
            return False
    return True


def note(line: str) -> None:
    """One line on stderr, which no terminal or CI runner will take for a command."""
    with suppress(OSError):
        write(STDERR, inert(line) + "\n")


def warn(message: str) -> None:
    note(f"warning: {one_line(message, 1000)}")


def json_line(document: Any) -> str:
    # ASCII only, so that no reader splits a line at U+2028.
    return json.dumps(document) + "\n"


def show(document: Any, as_json: bool, text: str) -> None:
    """A management command's result, for a script or for a person."""
    for warning in document.get("warnings", ()) if isinstance(document, dict) else ():
        warn(warning)
    write(STDOUT, json_line(document) if as_json else inert(text) + "\n")


def table_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def fields_text(document: dict[str, Any]) -> str:
    """The fields that have a value, one a line."""
    return table_text(
        [
            [key, value_text(v)]
            for key, v in document.items()
            if v not in (None, [], {}) and key != "warnings"
        ]
    )


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def complain(
    message: str, hint: str | None, cause: BaseException | None, label: str = "error"
) -> None:
    if cause and os.environ.get("SYNAPSE_DEBUG") == "1":
        import traceback

        note("".join(traceback.format_exception(cause)).rstrip())
    note(f"{label}: {one_line(message, 1000)}")
    if hint:
        note(f"hint: {one_line(hint, 1000)}")


def flush() -> None:
    """Flush what Typer and Rich have printed."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
