"""Checks a request against the types of the vendor's own SDK. An unknown field is a fault."""

import copy
import types as builtin_types
import typing
from collections.abc import Iterable, Mapping
from functools import cache

import typing_extensions

# What other vendors add to Chat Completions, and OpenAI's types do not know.
CHAT_EXTENSIONS = ("reasoning_content", "reasoning_details")


def validate(protocol, body):
    _check_turns(_turns(protocol, body))
    if protocol == "gemini":
        from google.genai import types

        config = {key: body[key] for key in ("systemInstruction", "tools") if key in body}
        assert set(body) <= {*config, "contents", "generationConfig"}
        types.GenerateContentConfig.model_validate(config | body.get("generationConfig", {}))
        for content in body["contents"]:
            assert types.Content.model_validate(content).parts
        return
    body = copy.deepcopy(body)
    for message in body["messages"] if protocol == "openai" else ():
        for name in CHAT_EXTENSIONS:
            message.pop(name, None)
    fault = _fault(body, _request_type(protocol), "body")
    assert fault is None, fault


def _request_type(protocol):
    if protocol == "openai":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as T
    elif protocol == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as T
    else:
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as T
    return T


def _fault(value, kind, where):
    """Pydantic would check the SDKs' many `Iterable` fields lazily, and so not within a union."""
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        return _fault_in_fields(value, kind, where)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return _fault(value, parts[0], where)
    if origin in (typing.Union, builtin_types.UnionType):
        faults = [_fault(value, part, where) for part in parts]
        return None if None in faults else max(faults, key=lambda text: text.index(":"))
    if origin is typing.Literal:
        return None if value in parts else f"{where}: {value!r} is none of {parts}"
    if parts and issubclass(origin, Iterable) and not issubclass(origin, Mapping):
        if not isinstance(value, list):
            return f"{where}: no list"
        faults = (_fault(item, parts[0], f"{where}[{n}]") for n, item in enumerate(value))
        return next(filter(None, faults), None)
    fits = origin is typing.Any or isinstance(value, (int, float) if origin is float else origin)
    return None if fits else f"{where}: {value!r} is no {origin.__name__}"


def _fault_in_fields(value, kind, where):
    if not isinstance(value, dict):
        return f"{where}: no object"
    fields = _fields(kind)
    required = {name for name in fields if typing.get_origin(fields[name]) is typing.Required}
    if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
        return f"{where}: {sorted(wrong)} unknown to or missing for {kind.__name__}"
    faults = (_fault(item, fields[name], f"{where}.{name}") for name, item in value.items())
    return next(filter(None, faults), None)


@cache
def _fields(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def _turns(protocol, body):
    """Each message as its role, the calls that it makes, and the calls that it answers."""
    if protocol == "openai":
        for m in body["messages"]:
            answered = [m["tool_call_id"]] if m["role"] == "tool" else []
            yield m["role"], [call["id"] for call in m.get("tool_calls", ())], answered
    elif protocol == "responses":
        for item in body["input"]:
            ids = {item.get("type"): [item.get("call_id")]}
            role = "tool" if "function_call_output" in ids else item.get("role", "assistant")
            yield role, ids.get("function_call", []), ids.get("function_call_output", [])
    elif protocol == "anthropic":
        for m in body["messages"]:
            made = [block["id"] for block in m["content"] if block["type"] == "tool_use"]
            # A server's own tool has its result in the same reply, under another type.
            results = [b["tool_use_id"] for b in m["content"] if b["type"] == "tool_result"]
            yield m["role"], made, results
    else:
        for m in body["contents"]:
            made, answered = (
                [part[key]["name"] for part in m["parts"] if key in part]
                for key in ("functionCall", "functionResponse")
            )
            yield m["role"].replace("model", "assistant"), made, answered


def _check_turns(turns):
    """What the types cannot say: each call gets one result, before anything else is said."""
    waiting, role = [], None
    for role, made, answered in turns:
        assert answered == waiting[: len(answered)], f"{answered} answers none of {waiting}"
        waiting = waiting[len(answered) :]
        assert not waiting or role == "tool" or made, f"{waiting} got no result"
        waiting += made
    assert not waiting, f"{waiting} got no result"
    assert role != "assistant", "the model is not the next to speak"
