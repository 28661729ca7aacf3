"""The file of tasks. It is read twice, to validate and to run, so that memory stays flat."""

import codecs
import hashlib
from collections.abc import Iterator
from typing import Annotated, BinaryIO

from pydantic import ConfigDict, Field, StrictInt, StringConstraints, ValidationError

from synapse.config.fields import Word
from synapse.config.settings import first_problem
from synapse.core import strict_json
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.runtime.overrides import TaskOverrides

MAX_LINE_BYTES = 64 * 2**20


class Line(TaskOverrides):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, strict=True)
    id: Annotated[Word, Field(min_length=1, max_length=200)] | StrictInt
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    dir: Word | None = None
    repo: Word | None = None
    ref: Word | None = None

    @property
    def key(self) -> str:
        return str(self.id)


class Shard(Frozen):
    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        index, _, count = text.partition("/")
        if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
            hint = "Write I/N, with I from 1 to N."
            raise InvalidError("usage", f"--shard {text} names no shard.", hint=hint)
        return cls(int(index), int(count))

    def holds(self, key: str) -> bool:
        """By the id alone, so that it is the same on every machine and in every release."""
        digest = hashlib.sha256(key.encode()).digest()
        return int.from_bytes(digest[:8], "big") % self.count == self.index - 1


def numbered_lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Those that are not blank. Each may start with a BOM, as in files that were concatenated."""
    file.seek(0)
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line.removeprefix(codecs.BOM_UTF8)


def parse(data: bytes) -> Line:
    """Raises ValueError."""
    if len(data) > MAX_LINE_BYTES:
        raise ValueError("it is longer than 64 MiB")
    if b"\0" in data or data != data.decode(errors="replace").encode():
        raise ValueError("it is not saved as UTF-8")
    if not isinstance(document := strict_json.parse(data.decode()), dict):
        raise ValueError("it must be one JSON object")
    try:
        line = Line.model_validate(document)
    except ValidationError as error:
        key, reason = first_problem(error)
        raise ValueError(f"{key.partition('.')[0]}: {reason}") from None
    if line.ref and not line.repo:
        raise ValueError("a ref needs a repo")
    return line
