"""What a run prints on stdout, and the copy of it that `-o` asks for."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from synapse.cli import output
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import SynapseError
from synapse.core.events import Event, TextStreamed
from synapse.core.result import RunResult
from synapse.core.text import visible
from synapse.workspace.destination import Destination
from synapse.workspace.files import real
from synapse.workspace.location import find_root


class Report:
    def __init__(self, form: Literal["text", "value", "json", "jsonl"]) -> None:
        """`value` is the answer as it was validated against a schema."""
        self._form = form
        self._sequence = 0
        self._printed: list[str] = []
        self._copy: Destination | None = None

    def copy_to(self, path: Path, env: ProcessEnv, added: Sequence[str] = ()) -> None:
        self._copy = Destination(path, (find_root(env.cwd), *map(real, added)))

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
            text = "".join([*self._printed, self._render(result)])
            try:
                self._copy.write(text.encode(errors="replace"))
            except SynapseError as error:
                result = result.failed(error)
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
