"""What can be told of a change from a file's code: that only its layout or its tests changed."""

import ast
import re
import tokenize
import warnings
from io import BytesIO

from synapse.core.text import decode
from synapse.verify.judges.table import column, ecosystems, matches

_MAX_BYTES = 2**20
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\])*"?|`[^`]*`?|'(?:\\.|[^'\\\n])*'|\w+|\S""",
    re.DOTALL,
)
_RAW_STRING = re.compile(r'r#+"|R"\w*\(|@"|"""')
"""The start of a string whose end `_TOKEN` cannot find."""


def only_reformats(name: str, old: bytes | None, new: bytes | None) -> bool:
    """Say whether a file of code has the same tokens and comments as before, in a new layout."""
    if old is None or new is None or old == new or max(len(old), len(new)) > _MAX_BYTES:
        return False
    if name.endswith(".py"):
        meaning = _python_meaning(old)
        return meaning is not None and meaning == _python_meaning(new)
    texts = (decode(old), decode(new))
    if not matches(name, column("free_layout")) or any(map(_RAW_STRING.search, texts)):
        return False
    return _tokens(texts[0]) == _tokens(texts[1])


def with_new_inline_tests(name: str, old: bytes | None, new: bytes | None) -> bytes | None:
    """Return a source file's old code with its new tests, if it ends with tests that changed."""
    rows = [row for row in ecosystems() if matches(name, row.inline_test_files)]
    if not rows or old is None or new is None:
        return None
    start = re.compile(rows[0].inline_tests_start.encode(), re.MULTILINE)
    old_code, old_tests = _split_at(start, old)
    _, new_tests = _split_at(start, new)
    if not new_tests or new_tests == old_tests:
        return None
    return old_code + b"\n" + new_tests


def _split_at(start: re.Pattern[bytes], code: bytes) -> tuple[bytes, bytes]:
    match = start.search(code)
    position = match.start() if match else len(code)
    return code[:position], code[position:]


def _python_meaning(code: bytes) -> tuple[str, list[str]] | None:
    """Return the syntax tree and the comments of some Python, or None if it does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.dump(ast.parse(code))
        tokens = tokenize.tokenize(BytesIO(code).readline)
        return tree, [each.string.strip("# ") for each in tokens if each.type == tokenize.COMMENT]
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError):
        return None


def _tokens(code: str) -> list[str]:
    """Return the tokens of a language like C, without a comma that ends a list."""
    tokens: list[str] = []
    for token in _TOKEN.findall(code):
        if token in (")", "]", "}") and tokens[-1:] == [","]:
            tokens.pop()
        tokens.append(token.rstrip())
    return tokens
