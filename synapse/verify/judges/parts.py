"""Separating the change to a file's judging part from its other changes."""

import re
from collections.abc import Callable
from typing import Protocol

from synapse.core.frozen import Frozen
from synapse.verify.judges import statement_parts
from synapse.verify.judges.keyed_parts import KeyedFormat
from synapse.verify.judges.statement_parts import StatementFormat
from synapse.verify.judges.table import Part

_MAX_PART_BYTES = 2**18

_BOM = "\ufeff"
_BUILD_WORD = re.compile(r"[^\s()\\]+|[()]|(?<!\\)\n\t?")
_SOURCE_FILE = re.compile(r"[\w./${}-]+\.(?:c|cc|cpp|cxx|h|hpp|o|s|f90)")


class Format(Protocol):
    """A way to read one kind of file. Both methods raise `ValueError` if they cannot."""

    def judging(self, text: str) -> list[str]:
        """Return the judging part, in a form that leaves out formatting."""

    def combine(self, base: str, donor: str) -> str:
        """Return `base` with the judging part of `donor`."""


class Split(Frozen):
    """A file whose judging part changed. Both versions are None if it cannot be separated."""

    without_change: bytes | None = None
    only_change: bytes | None = None


def split_change(
    part: Part, old: bytes, new: bytes, is_test: Callable[[str], bool]
) -> Split | None:
    """Split the change to a file. Return None if its judging part is the same.

    A file that does not exist is given as empty.
    """
    if max(len(old), len(new)) > _MAX_PART_BYTES:
        return Split()
    file_format = _format(part)
    old_text = _text(old)
    new_text = _text(new)
    old_part = _judging(file_format, old_text)
    new_part = _judging(file_format, new_text)
    if new_part is None:
        return Split()
    if old_part is None:
        return None if _is_repair(old_text, new_part) else Split()
    if old_part == new_part:
        return None
    if part.format == "cmake" and only_adds_sources(
        " ".join(old_part), " ".join(new_part), is_test
    ):
        return None
    if not new or part.format == "javascript":
        # What is left of a deleted manifest is not valid, and nor are lines of an expression.
        return Split()
    try:
        without_change = _combined(file_format, new, old)
        only_change = _combined(file_format, old, new)
    except (ValueError, RecursionError):
        return Split()
    return Split(without_change, only_change)


def only_adds_sources(old: str, new: str, is_test: Callable[[str], bool]) -> bool:
    """Say whether a build file differs only by naming more source files that are not tests."""
    old_words = iter(_BUILD_WORD.findall(old))
    expected = next(old_words, None)
    for word in _BUILD_WORD.findall(new):
        if word == expected:
            expected = next(old_words, None)
        elif not _SOURCE_FILE.fullmatch(word) or is_test(re.sub(r"\.o$", ".c", word)):
            return False
    return expected is None


def _format(part: Part) -> Format:
    if part.format in ("toml", "json"):
        return KeyedFormat(part.keys, is_json=part.format == "json")
    if part.format == "xml":
        from synapse.verify.judges.xml_parts import XmlFormat

        return XmlFormat(part.keys)
    splitters = {
        "ini": statement_parts.ini_statements,
        "cmake": statement_parts.cmake_statements,
        "gradle": statement_parts.braced_statements,
        "javascript": statement_parts.braced_statements,
    }
    return StatementFormat(part.keys, splitters[part.format])


def _judging(file_format: Format, text: str) -> list[str] | None:
    try:
        return file_format.judging(text)
    except (ValueError, RecursionError):
        return None


def _is_repair(broken: str, judging_part: list[str]) -> bool:
    """Say whether a file that could not be parsed had every word of its new judging part."""
    words = set(re.findall(r"\w+", " ".join(judging_part).replace("\\n", " ")))
    return words <= set(re.findall(r"\w+", broken))


def _combined(file_format: Format, base: bytes, donor: bytes) -> bytes:
    """Combine two versions of a file, with the line endings of `base`."""
    donor_text = _text(donor)
    text = file_format.combine(_text(base), donor_text)
    if donor and text == donor_text:
        return donor
    if b"\r\n" in base:
        text = text.replace("\n", "\r\n")
    return text.encode(errors="surrogateescape")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape").removeprefix(_BOM).replace("\r\n", "\n")
