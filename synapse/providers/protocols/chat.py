"""OpenAI Chat Completions, and the many servers that imitate it. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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
    UserMessage,
    is_json_object,
)
from synapse.providers import schemas
from synapse.providers.failures import Kind
from synapse.providers.history import NO_REPLY
from synapse.providers.protocols import decoder
from synapse.providers.protocols.decoder import join, json_text, number, stated_cost

HEADERS: Mapping[str, str] = {}


def path(provider: Provider) -> str:
    return "/chat/completions"


def models_path(provider: Provider) -> str:
    return "/models"


def body(provider: Provider, prompt: Prompt) -> Json:
    quirks = provider.quirks
    request: Json = {
        "model": provider.model,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if quirks.max_output_tokens:
        request[quirks.output_field] = quirks.max_output_tokens
    if prompt.tools:
        request["tools"] = [{"type": "function", "function": vars(tool)} for tool in prompt.tools]
    if prompt.schema and (form := schemas.for_openai(prompt.schema)):
        request["response_format"] = {"type": "json_schema", "json_schema": form}
    history = [_encode(message, provider) for message in prompt.messages]
    return {**request, "messages": [{"role": "system", "content": prompt.system}, *history]}


def _encode(message: Message, provider: Provider) -> Json:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if isinstance(message, UserMessage):
        images = [{"type": "image_url", "image_url": {"url": i.url}} for i in message.images]
        parts = [{"type": "text", "text": message.text}, *images]
        return {"role": "user", "content": parts if images else message.text}
    state = dict(message.reasoning.state) if message.reasoning else {}
    if provider.quirks.always_reasoning_content:
        state.setdefault("reasoning_content", "")
    extras = state.pop("call_extras", [{}] * len(message.calls))
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        | extra
        for c, extra in zip(message.calls, extras, strict=True)
    ]
    content = message.text or (None if calls else NO_REPLY)
    return {"role": "assistant", "content": content, **state} | (
        {"tool_calls": calls} if calls else {}
    )


@dataclass
class _PartialCall:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class Decoder(decoder.Decoder):
    STOPS: ClassVar[Mapping[str, Stop]] = {
        **dict.fromkeys(
            ("length", "model_length", "max_tokens", "max_output_tokens", "token_limit"), "length"
        ),
        **dict.fromkeys(
            ("content_filter", "content_filtered", "sensitive", "safety", "refusal"), "refusal"
        ),
        **dict.fromkeys(
            ("recitation", "blocklist", "prohibited_content", "guardrail_intervened"), "refusal"
        ),
    }
    FAULTS: ClassVar[Mapping[str, Kind]] = dict.fromkeys(
        ("error", "abort", "network_error", "insufficient_system_resource"), "server_error"
    )

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._text: list[str] = []
        self._thought: list[str] = []
        self._calls: list[_PartialCall] = []
        self._reasoning_content: list[str] = []
        self._details: list[Json] = []
        self._refused = False

    def reply(self) -> Reply:
        stop = self._stop(whole=self.done or bool(self.stop_reason), refused=self._refused)
        state: Json = {}
        if self._reasoning_content:
            state["reasoning_content"] = join(self._reasoning_content)
        if self._details:
            state["reasoning_details"] = self._details
        if any(call.extra for call in self._calls):
            state["call_extras"] = [call.extra for call in self._calls]
        calls = [(call.id, call.name, join(call.arguments)) for call in self._calls]
        return self._reply(stop, self._text, self._thought, calls, state)

    def _take(self, event: Json) -> str:
        if usage := event.get("usage"):  # Totals so far, so the last one counts.
            cached = number(usage, "prompt_tokens_details", "cached_tokens")
            self.cache_written = number(usage, "prompt_tokens_details", "cache_write_tokens")
            self.usage = Usage(
                number(usage, "prompt_tokens"),
                cached or number(usage, "prompt_cache_hit_tokens"),
                number(usage, "completion_tokens"),
                stated_cost(usage),
            )
        if event.get("choices"):
            choice = event["choices"][0]
            self.stop_reason = choice.get("finish_reason") or self.stop_reason
            return self._take_delta(choice.get("delta") or choice.get("message") or {})
        return ""

    def _take_delta(self, delta: Json) -> str:
        for fragment in delta.get("tool_calls") or []:
            self._take_call(fragment)
        for detail in delta.get("reasoning_details") or []:
            self._take_detail(detail)
        if delta.get("reasoning_content") is not None:
            self._reasoning_content.append(delta["reasoning_content"])
        self._thought.append(delta.get("reasoning_content") or delta.get("reasoning") or "")
        self._refused |= bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(content, str):  # Mistral sends a list of parts.
            self._thought += [inner["text"] for p in content for inner in p.get("thinking", ())]
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self._text.append(content)
        return content

    def _take_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        name, arguments = str(function.get("name") or ""), json_text(function.get("arguments"))
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        call = self._continued(index, call_id, name, arguments)
        if call is None:
            call = _PartialCall(index, call_id)
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        call.arguments.append(arguments)
        if fragment.get("extra_content"):  # Gemini's signature, behind a gateway.
            call.extra = {"extra_content": fragment["extra_content"]}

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
        begins_again = arguments.lstrip().startswith("{") and is_json_object(
            "".join(call.arguments)
        )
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
