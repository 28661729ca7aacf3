"""Deciding which JSON Schemas a provider can enforce while it generates.

Synapse validates the answer against the schema afterwards in any case.
"""

from collections.abc import Iterator
from typing import Any

from synapse.core.messages import Json

_COMMON_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "items", "$ref", "$defs"),
    *("properties", "required", "additionalProperties"),
}
_OPENAI_KEYWORDS = _COMMON_KEYWORDS | {
    "pattern",
    "minimum",
    "maximum",
    "multipleOf",
    "minItems",
    "maxItems",
}
# Anthropic rejects recursive schemas, and only references can make a schema recursive.
_ANTHROPIC_KEYWORDS = (_COMMON_KEYWORDS | {"default"}) - {"$ref", "$defs"}


def without_metadata(schema: Json) -> Json:
    """Return `schema` without its `$schema` and `$id` keywords."""
    return {key: value for key, value in schema.items() if key not in ("$schema", "$id")}


def for_openai(schema: Json) -> Json | None:
    """Return OpenAI's response format for `schema`, or None if it does not describe an object.

    OpenAI takes any object schema as guidance, but enforces only those in its strict subset.
    """
    if schema.get("type") != "object":
        return None
    schema = without_metadata(schema)
    strict = all(
        _is_closed(part, _OPENAI_KEYWORDS)
        and set(part.get("required", ())) == set(part.get("properties", ()))
        for part in _subschemas(schema)
    )
    return {"name": "answer", "schema": schema, "strict": strict}


def for_anthropic(schema: Json) -> Json | None:
    """Return the schema to send to Anthropic, or None if Anthropic cannot enforce it."""
    schema = without_metadata(schema)
    if all(_is_closed(part, _ANTHROPIC_KEYWORDS) for part in _subschemas(schema)):
        return schema
    return None


def _is_closed(part: Any, keywords: set[str]) -> bool:
    """Return whether `part` has a type, uses only `keywords`, and allows no unlisted property."""
    if not isinstance(part, dict) or not part.keys() <= keywords:
        return False
    types = part.get("type", ())
    is_typed = bool(types) or "anyOf" in part or "$ref" in part
    is_open = "object" in types and part.get("additionalProperties") is not False
    has_untyped_items = "array" in types and "items" not in part
    return is_typed and not is_open and not has_untyped_items


def _subschemas(schema: Any) -> Iterator[Any]:
    """Yield `schema` and every schema nested in it."""
    yield schema
    if isinstance(schema, dict):
        children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        if "items" in schema:
            children.append(schema["items"])
        children.extend(schema.get("anyOf", ()))
        for child in children:
            yield from _subschemas(child)
