"""Strict parsing of JSON from people and models: ambiguous input is an error."""

import json
import math
from typing import Any

from synapse.core.messages import Json
from synapse.core.text import one_line

MAX_DEPTH = 64


def parse(text: str, *, raw_controls: bool = False) -> Any:
    """Parse one JSON value. Raise `ValueError` if it is malformed, ambiguous or nested too deeply.

    `json.loads` alone would accept NaN, and would silently keep one of two duplicate keys.
    With `raw_controls`, a string may hold line ends and other control characters unescaped.
    """
    try:
        value = json.loads(
            text,
            strict=not raw_controls,
            parse_constant=_finite_number,
            parse_float=_finite_number,
            object_pairs_hook=_object_without_duplicates,
        )
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not one JSON value ({error})") from None
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    if _depth(value) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return value


def _finite_number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{one_line(text, 20)} is not a number that JSON can hold")
    return number


def _object_without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    members: Json = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {one_line(key, 80)!r} is given twice")
        members[key] = value
    return members


def _depth(value: Any) -> int:
    """Return how deeply objects and arrays are nested in `value`, without using recursion."""
    depth = 0
    level = [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = []
        for container in containers:
            if isinstance(container, dict):
                level.extend(container.values())
            else:
                level.extend(container)
    return depth
