"""What a run prints on stdout, and the copy of it that `-o` asks for."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from synapse.cli import output
from synapse.config.host import Host
from synapse.core.errors import InvalidError, SynapseError
from synapse.core.events import Event, TextStreamed
from synapse.core.result import RunResult
from synapse.core.text import visible
from synapse.workspace.files import links_out_of, real, write_file
from synapse.workspace.location import find_root


class Report:
    def __init__(self, form: Literal["text", "value", "json", "jsonl"]) -> None:
        """`value` is the answer as it was validated against a schema."""
        self._form = form
        self._sequence = 0
        self._printed: list[str] = []
        self._copy: tuple[Path, Callable[[bytes], object]] | None = None

    def copy_to(self, path: Path, host: Host, added: Sequence[str] = ()) -> None:
        """Settle where the copy goes now, before the agent can plant a link there."""
        target = real(path)
        if any(links_out_of(root, path) for root in (find_root(host.cwd), *map(real, added))):
            raise InvalidError("usage", f"Cannot write {path}: it links out of the workspace.")
        folder = next(parent for parent in target.parents if os.path.exists(parent))
        try:
            if path.exists() and not path.is_file():  # /dev/null, a pipe: never to be replaced.
                self._copy = path, partial(_write_stream, os.open(path, os.O_WRONLY))
            elif folder.is_dir() and os.access(folder, os.W_OK):
                self._copy = path, partial(write_file, target)
            else:
                raise InvalidError("usage", f"Cannot write {path}: {folder} takes no new files.")
        except OSError as error:
            raise InvalidError("usage", f"Cannot write {path}: {error.strerror}.") from None

    def event(self, event: Event) -> bool:
        """Print an event if events were asked for. False if stdout has closed."""
        if self._form != "jsonl" or isinstance(event, TextStreamed):
            return True
        self._sequence += 1
        line = output.json_line({**event.to_json(), "seq": self._sequence})
        if self._copy:
            self._printed.append(line)
        return output.write(output.STDOUT, line)

    def finish(self, result: RunResult) -> RunResult:
        """Print the result, which becomes an error if its copy cannot be written."""
        if self._copy:
            path, save = self._copy
            try:
                save("".join([*self._printed, self._render(result)]).encode(errors="replace"))
            except OSError as error:
                result = result.failed(
                    SynapseError("io", f"Cannot write {path}: {error.strerror}.")
                )
        text = self._render(result)
        output.write(output.STDOUT, visible(text) if os.isatty(output.STDOUT) else text)
        return result

    def _render(self, result: RunResult) -> str:
        if self._form == "text":
            return result.answer + "\n" if result.answer else ""
        if self._form == "value":
            has_value = result.output is not None or result.status == "completed"
            return output.json_line(result.output) if has_value else ""
        sequence = {"seq": self._sequence + 1} if self._form == "jsonl" else {}
        return output.json_line({**result.to_json(), **sequence})


def _write_stream(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb") as stream:
        stream.write(data)
