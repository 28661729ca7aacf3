"""JSON from people and models, where a doubt is an error and never a guess."""

import json
import math
from typing import Any

from synapse.core.messages import Json
from synapse.core.text import one_line

MAX_DEPTH = 64


def parse(text: str) -> Any:
    """Raises ValueError. Python alone would take NaN, and keep one of two equal keys."""
    try:
        value = json.loads(
            text, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_object
        )
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not one JSON value ({error})") from None
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    if _depth(value) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{one_line(text, 20)} is not a number that JSON can hold")
    return number


def _object(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {one_line(key, 80)!r} is given twice")
        found[key] = value
    return found


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [v for item in level for v in (item.values() if isinstance(item, dict) else item)]
    return depth
