"""`@path` and `@include path`: a line that stands for another file."""

import os
import re
from pathlib import Path

from synapse.memory.reader import MAX_FILE_BYTES, InstructionReader
from synapse.policy.boundary import is_secret_name
from synapse.workspace.files import real

MAX_DEPTH = 10

_FENCE_OR_INCLUDE = re.compile(
    r"^[ \t]*(```|~~~).*(?>(?:\n(?![ \t]*\1).*)*)(?:\n.*)?"
    r"|^[ \t]*@(?:include[ \t]+)?(?P<name>[^\s\0][^\n\0]{0,1000})$",
    re.MULTILINE,
)


class Includes:
    """One pass over the instructions. A file is given once in it, which also ends any cycle."""

    def __init__(self, reader: InstructionReader) -> None:
        self._reader = reader
        self._given: set[Path] = set()

    def take(self, path: Path) -> bool:
        """Whether this is the first time that the file comes up."""
        is_new = (target := real(path)) not in self._given
        self._given.add(target)
        return is_new

    def expand(self, text: str, path: Path, root: Path, depth: int = 0) -> str:
        room = MAX_FILE_BYTES

        def replace(line: re.Match[str]) -> str:
            nonlocal room
            included = line["name"] and self._find(line["name"].strip(), path)
            if not included:
                return line[0]
            if refusal := self._refusal(included, path, root, depth, room):
                name = self._reader.name(path)
                self._reader.warn(f"{name}: {line[0].strip()} was not included: {refusal}.")
                return line[0]
            if (body := self._reader.read(included)) is None:
                return line[0]
            body = self.expand(body, included, root, depth + 1) if self.take(included) else ""
            room -= len(body)
            return body

        return _FENCE_OR_INCLUDE.sub(replace, text).strip() if "@" in text else text

    def _find(self, name: str, parent: Path) -> Path | None:
        """Beside the including file or, if that is a link, beside what it leads to."""
        name = name.strip("\"'")
        name = str(self._reader.policy.home / name[2:]) if name.startswith("~/") else name
        folders = (parent.parent, real(parent).parent)
        paths = (Path(os.path.normpath(folder / name)) for folder in folders)
        return next(filter(os.path.isfile, paths), None)

    def _refusal(self, path: Path, parent: Path, root: Path, depth: int, room: int) -> str | None:
        reader = self._reader
        if reader.is_users(parent):
            is_near = path.is_relative_to(root) or path.is_relative_to(real(parent).parent)
            is_open = reader.may_follow(path) and not is_secret_name(path.name)
        else:
            is_near = path.is_relative_to(root) and real(path).is_relative_to(root)
            is_open = reader.policy.may_read(path) and reader.policy.may_read(real(path))
        if not is_near:
            return "it lies outside the folder that the instructions are for"
        if not is_open:
            return "the agent may not see it"
        if depth == MAX_DEPTH or room < 0:
            return f"includes go at most {MAX_DEPTH} deep, and add at most 1 MiB to a file"
        return None
