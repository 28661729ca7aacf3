"""OpenAI Responses. Nothing is stored with the provider: each request has it all. No I/O."""

from collections.abc import Mapping
from typing import ClassVar

from synapse.config.providers import Provider
from synapse.core.messages import Json, Message, Prompt, Reply, Stop, ToolResult, Usage
from synapse.providers import schemas
from synapse.providers.failures import Kind, from_stream
from synapse.providers.history import NO_REPLY
from synapse.providers.protocols import decoder
from synapse.providers.protocols.decoder import json_text, number, stated_cost

HEADERS: Mapping[str, str] = {}

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def path(provider: Provider) -> str:
    return "/responses"


def models_path(provider: Provider) -> str:
    return "/models"


def body(provider: Provider, prompt: Prompt) -> Json:
    request: Json = {"model": provider.model, "stream": True, "store": False}
    if provider.quirks.max_output_tokens:
        request["max_output_tokens"] = provider.quirks.max_output_tokens
    if prompt.tools:
        request["tools"] = [{"type": "function", **vars(t), "strict": False} for t in prompt.tools]
    if prompt.schema and (form := schemas.for_openai(prompt.schema)):
        request["text"] = {"format": {"type": "json_schema", **form}}
    items = [item for message in prompt.messages for item in _encode(message)]
    return {**request, "instructions": prompt.system, "input": items}


def _encode(message: Message) -> list[Json]:
    if isinstance(message, Reply):
        return _encode_reply(message)
    parts = [
        {"type": "input_text", "text": message.text},
        *({"type": "input_image", "image_url": i.url, "detail": "auto"} for i in message.images),
    ]
    content = parts if message.images else message.text
    if isinstance(message, ToolResult):
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    return [{"type": "message", "role": "user", "content": content}]


def _encode_reply(reply: Reply) -> list[Json]:
    calls = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in reply.calls
    ]
    if reply.reasoning:  # Reasoning is valid only among the very items that it came with.
        items = reply.reasoning.state["items"]
        return [i | calls.pop(0) if i["type"] == "function_call" else i for i in items]
    if calls and not reply.text:
        return calls
    return [{"type": "message", "role": "assistant", "content": reply.text or NO_REPLY}, *calls]


class Decoder(decoder.Decoder):
    STOPS: ClassVar[Mapping[str, Stop]] = {"incomplete": "length"}
    FAULTS: ClassVar[Mapping[str, Kind]] = dict.fromkeys(("failed", "cancelled"), "server_error")

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._items: dict[int, Json] = {}
        self._streamed: list[str] = []
        self._filtered = False

    def reply(self) -> Reply:
        items = [item for _, item in sorted(self._items.items())]
        parts = [part for item in _only("message", items) for part in item.get("content") or []]
        refused = self._filtered or any(part.get("refusal") for part in parts)
        stop = self._stop(whole=bool(self.stop_reason), refused=refused)
        text = [part.get("text") or part.get("refusal") or "" for part in parts]
        thought = [
            part.get("text") or ""
            for item in _only("reasoning", items)
            for part in item.get("summary") or item.get("content") or []
        ]
        calls = [
            (item.get("call_id"), item.get("name"), json_text(item.get("arguments")))
            for item in _only("function_call", items)
        ]
        return self._reply(stop, text or self._streamed, thought, calls, _state(items))

    def _take(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self._streamed.append(event["delta"])
            return str(event["delta"])
        if kind == "response.output_item.done":
            self._items[event.get("output_index", len(self._items))] = event["item"]
        elif kind in _LAST_EVENTS:
            self._finish({"status": kind.removeprefix("response."), **event["response"]})
        elif event.get("object") == "response":  # A server that will not stream.
            self._finish(event)
        return ""

    def _finish(self, response: Json) -> None:
        if response.get("error"):
            raise from_stream(response["error"])
        self.done, self.stop_reason = True, response["status"]
        # The streamed items are the ones to send back: their encrypted content differs.
        self._items = self._items or dict(enumerate(response.get("output") or []))
        details = response.get("incomplete_details") or {}
        self._filtered = details.get("reason") == "content_filter"
        usage = response.get("usage") or {}
        self.cache_written = number(usage, "input_tokens_details", "cache_write_tokens")
        self.usage = Usage(
            number(usage, "input_tokens"),
            number(usage, "input_tokens_details", "cached_tokens"),
            number(usage, "output_tokens"),
            stated_cost(usage),
        )


def _only(kind: str, items: list[Json]) -> list[Json]:
    return [item for item in items if item["type"] == kind]


def _state(items: list[Json]) -> Json | None:
    """The items to send back as they came, if there is more to them than text and calls."""
    items = list(items)
    while items and items[-1]["type"] == "reasoning":  # Refused without the item that follows it.
        items.pop()
    reasoning = _only("reasoning", items)
    # A bare id would refer to a response that was never stored.
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return None
    return {"items": items} if reasoning or any("phase" in item for item in items) else None
