"""`AGENTS.md` and `CLAUDE.md`, from the workspace root down, as an inbox read every turn."""

import json
from collections.abc import Sequence
from pathlib import Path

from synapse.core.events import Emit, Warned
from synapse.core.messages import Message, UserMessage
from synapse.core.text import decode
from synapse.policy.decisions import Policy
from synapse.workspace.files import open_file, real

BUDGET = 64_000
"""Characters for all files together. The nearest file is served first."""

_NAMES = ("AGENTS.md", "CLAUDE.md")
_END = "\n</instructions>"


class Instructions:
    def __init__(self, policy: Policy, cwd: Path, emit: Emit) -> None:
        boundary = policy.boundary
        folders = [path for path in (*cwd.parents[::-1], cwd) if path.is_relative_to(boundary.root)]
        self._paths = [folder / name for folder in folders for name in _NAMES]
        self._boundary = boundary
        self._policy = policy
        self._emit = emit
        self._told: dict[Path, str] | None = None

    def __call__(self) -> list[str]:
        """What is new since the last call. Earlier messages are never rewritten."""
        told, current = self._told, self._read_all()
        self._told = current
        notes = [
            f"{self._tag(path)}{text}{_END}"
            for path, text in current.items()
            if text != (told or {}).get(path)
        ]
        if notes and told is None:
            notes.insert(0, "The project's instructions. Where they differ, the later file wins.")
        elif notes:
            notes.insert(0, "These instructions changed, and replace any earlier version.")
        gone = [path for path in told or {} if path not in current]
        return notes + list(map(self._farewell, gone))

    def recall(self, messages: Sequence[Message]) -> None:
        """Take up what a resumed conversation was told, so that only changes are sent."""
        seen = "".join(message.text for message in messages if isinstance(message, UserMessage))
        for path in self._paths:
            _, tag, rest = seen.rpartition(self._tag(path))
            if tag and self._farewell(path) not in rest:
                self._told = {**(self._told or {}), path: rest.partition(_END)[0]}

    def keepsake(self) -> str:
        """All of them again, for a conversation that starts anew."""
        self._told = None
        return "\n\n".join(self())

    def _read_all(self) -> dict[Path, str]:
        texts: dict[Path, str] = {}
        for path in self._paths:
            # One file is often a link to the other, or a copy of it.
            if (text := self._read(path)) and text not in texts.values():
                texts[path] = text
        left = BUDGET
        for path, text in reversed(texts.items()):
            if len(text) > left:
                self._warn(path, f"was cut: instructions are limited to {BUDGET:,} characters")
                texts[path] = text[:left] + "\n[The rest was cut. Read the file for it.]"
            left = max(0, left - len(text))
        return texts

    def _read(self, path: Path) -> str | None:
        target = real(path)
        if target != path and not self._policy.may_read(target):
            self._warn(path, "was not read: it links to a file that the agent may not see")
            return None
        try:
            with open_file(target) as file:
                data = file.read(4 * BUDGET + 8)  # A character takes at most four bytes.
        except FileNotFoundError:
            return None
        except OSError as error:
            self._warn(path, f"was not read: {error.strerror}")
            return None
        if b"\0" in data:
            self._warn(path, "was not read: it is UTF-16 or binary; save it as UTF-8")
            return None
        text = decode(data).strip()
        if "\ufffd" in text[:BUDGET]:
            self._warn(path, "holds bytes that are not UTF-8, which were replaced")
        return text

    def _tag(self, path: Path) -> str:
        return f"<instructions file={self._name(path)}>\n"

    def _farewell(self, path: Path) -> str:
        return f"The instructions in {self._name(path)} no longer apply."

    def _name(self, path: Path) -> str:
        return json.dumps(str(path.relative_to(self._boundary.root)), ensure_ascii=False)

    def _warn(self, path: Path, problem: str) -> None:
        self._emit(Warned(f"{path.relative_to(self._boundary.root)} {problem}."))
