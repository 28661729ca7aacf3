"""Fits a conversation to one provider, whichever made it. No I/O.

Each message is changed by what came before it alone, so each request still extends the last.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.images import Image
from synapse.core.messages import Message, Reply, ToolCall, ToolResult, UserMessage

NO_REPLY = "(no reply)"
"""Stands in for an empty reply, which servers reject."""


def fit(messages: Sequence[Message], provider: Provider) -> list[Message]:
    fitted = list(_with_valid_calls(_with_users_joined(messages), provider))
    return fitted if provider.quirks.images_in_results else list(_with_images_moved(fitted))


def is_object(text: str) -> bool:
    """Whether `text` is a JSON object that can be sent on. Python alone would let NaN through."""
    try:
        return isinstance(value := json.loads(text), dict) and bool(
            json.dumps(value, allow_nan=False)
        )
    except (ValueError, RecursionError):
        return False


def _with_users_joined(messages: Sequence[Message]) -> list[Message]:
    """A run that is resumed before the model replied leaves two, which some templates refuse."""
    joined: list[Message] = []
    for message in messages:
        if isinstance(message, UserMessage) and joined and isinstance(joined[-1], UserMessage):
            first = joined[-1]
            joined[-1] = UserMessage(
                f"{first.text}\n\n{message.text}", first.images + message.images
            )
        else:
            joined.append(message)
    return joined


def _with_valid_calls(messages: Sequence[Message], provider: Provider) -> Iterator[Message]:
    """Servers check the whole history, so one bad call would spoil every later request."""
    form = provider.quirks.call_id
    ids: dict[str, str] = {}
    for position, message in enumerate(messages):
        if isinstance(message, Reply):
            for call in message.calls:
                fits = not form or (call.id not in ids and re.fullmatch(form, call.id))
                ids[call.id] = call.id if fits else _hashed(f"{position}:{call.id}")
            calls = tuple(
                ToolCall(ids[c.id], _name(c.name), c.arguments if is_object(c.arguments) else "{}")
                for c in message.calls
            )
            is_own = message.reasoning and message.reasoning.origin == provider.reasoner
            yield replace(message, calls=calls, reasoning=message.reasoning if is_own else None)
        elif isinstance(message, ToolResult):
            yield replace(message, call_id=ids[message.call_id], tool=_name(message.tool))
        else:
            yield message


def _hashed(text: str) -> str:
    """Nine letters and digits, which every provider takes as an id."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]


def _name(name: str) -> str:
    return re.sub(r"^[^a-zA-Z_]|[^a-zA-Z0-9_-]", "_", name)[:64]


def _with_images_moved(messages: Sequence[Message]) -> Iterator[Message]:
    """Where a result holds text only, its images follow the last result as the user's."""
    images: tuple[Image, ...] = ()
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if isinstance(message, ToolResult):
            images += message.images
            message = replace(message, images=())
        yield message
        if images and not isinstance(following, ToolResult):
            yield UserMessage("The images from those results, in order:", images)
            images = ()
