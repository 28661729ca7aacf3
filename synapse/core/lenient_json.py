"""Lenient parsing of the JSON in tool calls: slips of form are forgiven, and ambiguity is not."""

import json
from contextlib import suppress
from typing import Any

from synapse.core import strict_json
from synapse.core.messages import Json


def parse_object(text: str) -> Json | None:
    """Return the object in `text`, which may be encoded twice or be empty. Else return None."""
    text = decoded(text, str)
    if text.strip() in ("", "null"):
        return {}
    value = decoded(text, dict)
    return value if isinstance(value, dict) else None


def decoded(value: Any, kind: type) -> Any:
    """Return the value of type `kind` for which `value` is JSON text. Else return `value`.

    A string in it may hold raw line ends and tabs.
    """
    if isinstance(value, str):
        with suppress(ValueError):
            parsed = strict_json.parse(value.removeprefix("\ufeff"), raw_controls=True)
            json.dumps(parsed, ensure_ascii=False).encode()  # It fails on half a surrogate pair.
            if isinstance(parsed, kind):
                return parsed
    return value
