"""Gemini's generateContent. No I/O."""

import base64
import itertools
import json
from collections.abc import Mapping
from typing import ClassVar
from urllib.parse import quote

from synapse.config.providers import Provider
from synapse.core.messages import Json, Message, Prompt, Reply, Stop, ToolResult, Usage
from synapse.providers import schemas
from synapse.providers.failures import Kind
from synapse.providers.history import NO_REPLY
from synapse.providers.protocols import decoder
from synapse.providers.protocols.decoder import join, json_text, number

HEADERS: Mapping[str, str] = {}

# A turn's first call must be signed. Google takes this in place of another model's signature.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


def path(provider: Provider) -> str:
    model = quote(provider.model.removeprefix("models/"), safe="")
    return f"/models/{model}:streamGenerateContent?alt=sse"


def models_path(provider: Provider) -> str:
    return "/models?pageSize=1000"


def body(provider: Provider, prompt: Prompt) -> Json:
    request: Json = {"systemInstruction": {"parts": [{"text": prompt.system}]}}
    if prompt.tools:
        declarations = [
            {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
            for t in prompt.tools
        ]
        request["tools"] = [{"functionDeclarations": declarations}]
    config: Json = {}
    if provider.quirks.max_output_tokens:
        config["maxOutputTokens"] = provider.quirks.max_output_tokens
    if prompt.schema:
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = schemas.bare(prompt.schema)
    request |= {"generationConfig": config} if config else {}
    known_ids = {
        part["functionCall"].get("id")
        for message in prompt.messages
        if isinstance(message, Reply) and message.reasoning
        for part in message.reasoning.state["parts"]
        if "functionCall" in part
    }
    # All of a turn's results go in one message, with nothing else in it.
    request["contents"] = [
        {
            "role": "model" if role == Reply.role else "user",
            "parts": [part for message in messages for part in _encode(message, known_ids)],
        }
        for role, messages in itertools.groupby(prompt.messages, lambda message: message.role)
    ]
    return request


def _encode(message: Message, known_ids: set[str | None]) -> list[Json]:
    if isinstance(message, Reply):
        return _encode_reply(message)
    images = [{"inlineData": {"mimeType": i.media_type, "data": i.data}} for i in message.images]
    if not isinstance(message, ToolResult):
        return [{"text": message.text}, *images]
    response: Json = {"id": message.call_id} if message.call_id in known_ids else {}
    response["name"] = message.tool
    response["response"] = {"error" if message.is_error else "output": message.text}
    return [{"functionResponse": response | ({"parts": images} if images else {})}]


def _encode_reply(reply: Reply) -> list[Json]:
    calls = [{"name": call.name, "args": json.loads(call.arguments)} for call in reply.calls]
    if reply.reasoning:  # Each signature goes back on the part that it came on.
        parts = [
            part | {"functionCall": part["functionCall"] | calls.pop(0)}
            if "functionCall" in part
            else part
            for part in reply.reasoning.state["parts"]
        ]
    else:
        parts = [{"text": reply.text}] if reply.text else []
        parts += [{"functionCall": call} for call in calls]
    if first_call := next((part for part in parts if "functionCall" in part), None):
        first_call.setdefault("thoughtSignature", _UNSIGNED)
    return parts if reply.calls or reply.text else [*parts, {"text": NO_REPLY}]


class Decoder(decoder.Decoder):
    STOPS: ClassVar[Mapping[str, Stop]] = dict.fromkeys(("max_tokens", "continuation"), "length")
    FAULTS: ClassVar[Mapping[str, Kind]] = {
        **dict.fromkeys(("malformed_function_call", "malformed_response", "other"), "server_error"),
        **dict.fromkeys(("unexpected_tool_call", "too_many_tool_calls"), "server_error"),
        "missing_thought_signature": "bad_request",
    }

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._parts: list[Json] = []
        self._token: str | None = None
        self._earlier = Usage()

    def continuation(self) -> Json | None:
        if self.stop_reason != "CONTINUATION" or not self._token:
            return None
        token, self._token = self._token, None
        self.done, self.stop_reason, self._earlier = False, None, self.usage
        return {"continuationToken": token}

    def reply(self) -> Reply:
        # The many other reasons, such as SAFETY and RECITATION, are all filters.
        is_filtered = str(self.stop_reason).lower() not in ("stop", *self.STOPS)
        stop = self._stop(whole=bool(self.stop_reason), refused=is_filtered)
        text = [part.get("text", "") for part in self._parts if not part.get("thought")]
        thought = [part.get("text", "") for part in self._parts if part.get("thought")]
        calls = [part["functionCall"] for part in self._parts if "functionCall" in part]
        is_signed = any("thoughtSignature" in part for part in self._parts)
        has_state = is_signed or any("id" in call for call in calls)
        named = [(call.get("id"), call.get("name"), json_text(call.get("args"))) for call in calls]
        return self._reply(stop, text, thought, named, self._state() if has_state else None)

    def _take(self, event: Json) -> str:
        if usage := event.get("usageMetadata"):
            self.usage = self._earlier + Usage(
                number(usage, "promptTokenCount"),
                number(usage, "cachedContentTokenCount"),
                number(usage, "candidatesTokenCount") + number(usage, "thoughtsTokenCount"),
            )
        if reason := (event.get("promptFeedback") or {}).get("blockReason"):
            self.stop_reason = f"blocked: {reason}"
        if event.get("candidates"):
            candidate = event["candidates"][0]
            self.stop_reason = candidate.get("finishReason") or self.stop_reason
            self._token = candidate.get("continuationToken") or self._token
            parts = (candidate.get("content") or {}).get("parts") or []
            self._parts += parts
            return "".join(part.get("text", "") for part in parts if not part.get("thought"))
        return ""

    def _state(self) -> Json:
        """The parts to send back: streamed text joined, and without unsigned summaries."""
        kept = [p for p in self._parts if "thoughtSignature" in p or not p.get("thought")]
        parts: list[Json] = []
        for is_plain, run in itertools.groupby(kept, lambda part: part.keys() <= {"text"}):
            if not is_plain:
                parts += run
            elif text := join(part.get("text", "") for part in run):
                parts.append({"text": text})
        return {"parts": parts}
