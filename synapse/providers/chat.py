"""OpenAI Chat Completions, and the many servers that imitate it. No I/O."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from synapse.config.providers import Provider
from synapse.core.messages import (
    Json,
    Message,
    Prompt,
    Reasoning,
    Reply,
    Stop,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from synapse.providers.failures import Failure, from_stream

PATH = "/chat/completions"

_STOPS: dict[str | None, Stop] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
_FAULTS = {"error", "abort", "network_error", "insufficient_system_resource"}


def headers(provider: Provider) -> dict[str, str]:
    authorization = {"authorization": f"Bearer {provider.key}"} if provider.key else {}
    return {"content-type": "application/json", "accept": "text/event-stream", **authorization}


def body(provider: Provider, prompt: Prompt) -> Json:
    tools = [{"type": "function", "function": vars(tool)} for tool in prompt.tools]
    history = [_encode(message, _origin(provider)) for message in prompt.messages]
    return {
        "model": provider.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        **({"tools": tools} if tools else {}),
        # Last, so that each request's bytes extend those of the one before.
        "messages": [{"role": "system", "content": prompt.system}, *history],
    }


def _origin(provider: Provider) -> str:
    return f"{provider.name}:{provider.model}"


def _encode(message: Message, origin: str) -> Json:
    if isinstance(message, UserMessage):
        return {"role": "user", "content": message.text}
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    # Servers reject an assistant message that holds nothing at all.
    content = message.text or (None if message.calls else "(no reply)")
    encoded: Json = {"role": "assistant", "content": content}
    if message.reasoning and message.reasoning.origin == origin:
        encoded.update(message.reasoning.state)
    if message.calls:
        encoded["tool_calls"] = [_encode_call(call) for call in message.calls]
    return encoded


def _encode_call(call: ToolCall) -> Json:
    # Servers parse the history, so one malformed call would spoil every later request.
    arguments = call.arguments if _is_object(call.arguments) else "{}"
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _join(pieces: list[str]) -> str:
    """Join streamed text, reuniting any surrogate pair that was split between two chunks."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@dataclass
class _PartialCall:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class Decoder:
    """Folds one response's events into a reply."""

    def __init__(self, provider: Provider) -> None:
        self.done = False
        self._origin = _origin(provider)
        self._text: list[str] = []
        self._calls: list[_PartialCall] = []
        self._thinking: list[str] = []
        self._details: list[Json] = []
        self._finish_reason: str | None = None
        self._refused = False
        self._usage = Usage()

    def feed(self, data: str) -> str:
        """Take one event, and return the visible text that it adds."""
        if data.strip() == "[DONE]":
            self.done = True
            return ""
        chunk = json.loads(data)
        if chunk.get("error"):
            raise from_stream(chunk["error"])
        if chunk.get("usage"):
            self._usage = _usage(chunk["usage"])  # Totals so far, so the last one counts.
        for choice in (chunk.get("choices") or [])[:1]:
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            return self._take(choice.get("delta") or choice.get("message") or {})
        return ""

    def reply(self) -> Reply:
        if not self.done and self._finish_reason is None:
            raise Failure("incomplete_stream", "The provider's reply ended before it was complete.")
        if self._finish_reason in _FAULTS:
            raise Failure("server_error", f"The provider broke off: {self._finish_reason}.")
        state: Json = {}
        if self._thinking:
            state["reasoning_content"] = _join(self._thinking)
        if self._details:
            state["reasoning_details"] = self._details
        stop: Stop = "refusal" if self._refused else _STOPS.get(self._finish_reason, "end")
        return Reply(
            _join(self._text),
            () if stop == "refusal" else self._whole_calls(),
            stop,
            self._usage,
            Reasoning(self._origin, state) if state else None,
        )

    def _take(self, delta: Json) -> str:
        for fragment in delta.get("tool_calls") or []:
            self._take_call(fragment)
        for detail in delta.get("reasoning_details") or []:
            self._take_detail(detail)
        if delta.get("reasoning_content") is not None:
            self._thinking.append(delta["reasoning_content"])
        self._refused |= bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self._text.append(content)
        return content

    def _take_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        name, arguments = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        call = self._continued(index, call_id, name, arguments)
        if call is None:
            call = _PartialCall(index, call_id)
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        call.arguments.append(arguments)

    def _continued(
        self, index: int | None, call_id: str, name: str, arguments: str
    ) -> _PartialCall | None:
        """The call that a fragment adds to, if it does not begin a new one.

        Gateways leave out the index or always send 0, leave out the id, and repeat the name.
        """
        candidates = [call for call in self._calls if index is None or call.index == index]
        same_id = [call for call in candidates if call_id and call.id == call_id]
        if not candidates:
            return None
        call = (same_id or candidates)[-1]
        if not name or not call.name:
            return call
        if name != call.name or (call_id and call.id and not same_id):
            return None
        begins_again = arguments.lstrip().startswith("{") and _is_object("".join(call.arguments))
        return None if begins_again else call

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter streams one reasoning block as fragments, with its signature in the last."""
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not last or not same_block or "data" in detail:
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _whole_calls(self) -> tuple[ToolCall, ...]:
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            call_id = call.id if call.id and call.id not in calls else f"call_{os.urandom(8).hex()}"
            arguments = _join(call.arguments).strip()
            arguments = "{}" if arguments in ("", "null") else arguments
            calls[call_id] = ToolCall(call_id, call.name or "unnamed", arguments)
        return tuple(calls.values())


def _usage(usage: dict[str, Any]) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    cost = usage.get("cost")
    return Usage(
        int(usage.get("prompt_tokens") or 0),
        int(cached or usage.get("prompt_cache_hit_tokens") or 0),
        int(usage.get("completion_tokens") or 0),
        float(cost) if isinstance(cost, int | float) else None,
    )
