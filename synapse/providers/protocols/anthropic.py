"""Anthropic Messages. No I/O."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar

from synapse.config.providers import Provider
from synapse.core.messages import (
    Json,
    Message,
    Prompt,
    Reply,
    Stop,
    ToolResult,
    Usage,
    is_json_object,
)
from synapse.providers import schemas
from synapse.providers.failures import Kind
from synapse.providers.history import NO_REPLY
from synapse.providers.protocols import decoder
from synapse.providers.protocols.decoder import join, json_text, number, stated_cost

# Not the newest version, but the one that other hosts of this protocol know.
HEADERS: Mapping[str, str] = {"anthropic-version": "2023-06-01"}

_OUTPUT_TOKENS = 32_000


def path(provider: Provider) -> str:
    return _versioned(provider, "/messages")


def models_path(provider: Provider) -> str:
    return _versioned(provider, "/models?limit=1000")


def _versioned(provider: Provider, path: str) -> str:
    return path if provider.base_url.partition("?")[0].endswith("/v1") else f"/v1{path}"


def body(provider: Provider, prompt: Prompt) -> Json:
    quirks = provider.quirks
    request: Json = {
        "model": provider.model,
        "stream": True,
        "max_tokens": quirks.max_output_tokens or min(_OUTPUT_TOKENS, quirks.context_window // 4),
        # With a marker of its own, the part that all runs share stays cached between them.
        "system": [{"type": "text", "text": prompt.system, **quirks.cache}],
    }
    if prompt.tools:
        request["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in prompt.tools
        ]
    if prompt.schema and (schema := schemas.for_anthropic(prompt.schema)):
        request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    turns = itertools.groupby(prompt.messages, lambda message: isinstance(message, Reply))
    request["messages"] = [
        {
            "role": "assistant" if is_reply else "user",
            "content": [block for message in messages for block in _encode(message)],
        }
        for is_reply, messages in turns
    ]
    return request


def _encode(message: Message) -> list[Json]:
    if isinstance(message, Reply):
        return _encode_reply(message)
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    blocks += [
        {"type": "image", "source": {"type": "base64", **vars(image)}} for image in message.images
    ]
    if isinstance(message, ToolResult):
        result = {"tool_use_id": message.call_id, "content": blocks, "is_error": message.is_error}
        return [{"type": "tool_result", **result}]
    return blocks


def _encode_reply(reply: Reply) -> list[Json]:
    calls: list[Json] = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        for call in reply.calls
    ]
    if reply.reasoning:  # Thinking goes back unchanged, and in its place among the other blocks.
        blocks = reply.reasoning.state["blocks"]
        blocks = [calls.pop(0) if block["type"] == "tool_use" else block for block in blocks]
    else:
        blocks = [{"type": "text", "text": reply.text}, *calls]
    blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    is_empty = not (reply.calls or reply.text.strip())
    return [*blocks, {"type": "text", "text": NO_REPLY}] if is_empty else blocks


class Decoder(decoder.Decoder):
    STOPS: ClassVar[Mapping[str, Stop]] = {
        "max_tokens": "length",
        "pause_turn": "length",
        "refusal": "refusal",
    }
    FAULTS: ClassVar[Mapping[str, Kind]] = {
        "model_context_window_exceeded": "context_overflow",
        "schema_enforcement_failed": "server_error",
    }

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._counts: Json = {}

    def reply(self) -> Reply:
        stop = self._stop(whole=bool(self.stop_reason))
        blocks, calls = [], []
        for index, start in sorted(self._blocks.items()):
            grown = {name: join(pieces) for name, pieces in self._pieces[index].items()}
            arguments = grown.pop("partial_json", "") or json_text(start.get("input"))
            block = start | {name: (start.get(name) or "") + rest for name, rest in grown.items()}
            if block["type"] == "tool_use":
                calls.append((block.get("id"), block.get("name"), arguments))
                block = {"type": "tool_use"}
            elif is_json_object(arguments):  # The provider's own tool, which is not ours to run.
                block["input"] = json.loads(arguments)
            # Thinking that was cut off has no signature, and would be refused.
            if block["type"] != "thinking" or block.get("signature") or stop != "length":
                blocks.append(block)
        text = [block["text"] for block in blocks if block["type"] == "text"]
        thought = [block["thinking"] for block in blocks if block["type"] == "thinking"]
        is_plain = all(block["type"] in ("text", "tool_use") for block in blocks)
        return self._reply(stop, text, thought, calls, None if is_plain else {"blocks": blocks})

    def _take(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                for name, piece in event["delta"].items():
                    if name != "type" and isinstance(piece, str):
                        self._pieces[event["index"]][name].append(piece)
                return str(event["delta"].get("text") or "")
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason") or self.stop_reason
                self._count(event.get("usage"))
            case "message_stop":
                self.done, self.stop_reason = True, self.stop_reason or "end_turn"
            case "message":  # A server that will not stream.
                self._blocks = dict(enumerate(event["content"]))
                self.stop_reason = event.get("stop_reason")
                self._count(event.get("usage"))
        return ""

    def _count(self, usage: Json | None) -> None:
        """Later figures are totals, and replace earlier ones."""
        self._counts |= {key: value for key, value in (usage or {}).items() if value is not None}
        counts = self._counts
        cached = number(counts, "cache_read_input_tokens")
        self.cache_written = number(counts, "cache_creation_input_tokens")
        total = number(counts, "input_tokens") + cached + self.cache_written
        self.usage = Usage(total, cached, number(counts, "output_tokens"), stated_cost(counts))
