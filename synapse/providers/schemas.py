"""Which JSON Schemas a provider can enforce while it generates. Synapse validates all of them."""

from collections.abc import Iterator
from typing import Any

from synapse.core.messages import Json

_COMMON = {
    *("type", "title", "description", "enum", "const", "anyOf", "items", "$ref", "$defs"),
    *("properties", "required", "additionalProperties"),
}
_OPENAI = _COMMON | {"pattern", "minimum", "maximum", "multipleOf", "minItems", "maxItems"}
# Anthropic refuses recursion, and references are how it comes about.
_ANTHROPIC = (_COMMON | {"default"}) - {"$ref", "$defs"}


def bare(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if key not in ("$schema", "$id")}


def for_openai(schema: Json) -> Json | None:
    """It takes any object schema as advice, and enforces those that keep to its strict form."""
    if schema.get("type") != "object":
        return None
    schema = bare(schema)
    strict = all(
        _is_closed(part, _OPENAI)
        and set(part.get("required", ())) == set(part.get("properties", ()))
        for part in _parts(schema)
    )
    return {"name": "answer", "schema": schema, "strict": strict}


def for_anthropic(schema: Json) -> Json | None:
    schema = bare(schema)
    return schema if all(_is_closed(part, _ANTHROPIC) for part in _parts(schema)) else None


def _is_closed(part: Any, keywords: set[str]) -> bool:
    """Whether `part` has a type, uses only `keywords`, and allows no property that it omits."""
    if not isinstance(part, dict) or not part.keys() <= keywords:
        return False
    kinds = part.get("type", ())
    is_typed = bool(kinds) or "anyOf" in part or "$ref" in part
    is_open = "object" in kinds and part.get("additionalProperties") is not False
    return is_typed and not is_open and ("array" not in kinds or "items" in part)


def _parts(schema: Any) -> Iterator[Any]:
    yield schema
    if isinstance(schema, dict):
        named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        items = [schema["items"]] if "items" in schema else []
        for part in (*named, *items, *schema.get("anyOf", ())):
            yield from _parts(part)
