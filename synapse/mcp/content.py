"""An MCP result as a model can take it. Nothing is dropped without a word."""

import base64
import json
from contextlib import suppress
from typing import Any

from synapse.agent.tool import Outcome
from synapse.core.images import MAX_IMAGE_BYTES, Image, image_type
from synapse.core.messages import Json

_MAX_IMAGES = 8


def outcome_of(result: Json) -> Outcome:
    """Of a call, or of reading a resource."""
    images: list[Image] = []
    blocks = [*result.get("content", ()), *({"resource": r} for r in result.get("contents", ()))]
    texts = [_text_of(block, images) for block in blocks]
    # Servers are told to repeat their structured content as text, and most do.
    structured = result.get("structuredContent")
    if structured is not None and not any(_says(text, structured) for text in texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    text = "\n".join(texts) or "[The result is empty.]"
    return Outcome(text, ok=not result.get("isError"), images=tuple(images))


def listing(resources: list[Json]) -> str:
    return "\n".join(map(_named, resources)) or "There are no resources."


def _text_of(block: Json, images: list[Image]) -> str:
    if "text" in block:
        return str(block["text"])
    if resource := block.get("resource"):
        return f"[Resource {resource['uri']}]\n{_text_of(resource, images)}"
    if "data" not in block and "blob" not in block:
        return f"[Resource {_named(block)}]"
    try:
        data = base64.b64decode(block.get("data") or block.get("blob", ""))
    except ValueError:
        return "[Content that is not base64]"
    kind = block.get("mimeType", "binary")
    if (media := image_type(data)) and len(data) <= MAX_IMAGE_BYTES and len(images) < _MAX_IMAGES:
        images.append(Image.of(media, data))
        return f"[Image {len(images)} of this result]"
    if kind.startswith("text/"):
        return data.decode(errors="replace")
    return f"[{len(data):,} bytes of {kind}, which cannot be shown]"


def _named(resource: Json) -> str:
    address = resource.get("uri") or resource.get("uriTemplate")
    return ": ".join(filter(None, (address, resource.get("name"), resource.get("description"))))


def _says(text: str, value: Any) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(value == {"result": text} or json.loads(text) == value)
    return False
