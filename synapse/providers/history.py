"""Fits a conversation to one provider, whichever made it. No I/O.

Each message is changed by what came before it alone, so each request still extends the last.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from synapse.config.providers import Provider
from synapse.core.images import Image
from synapse.core.messages import Message, Reply, ToolCall, ToolResult, UserMessage

NO_REPLY = "(no reply)"
"""Stands in for an empty reply, which servers reject."""


def fit(messages: Sequence[Message], provider: Provider) -> list[Message]:
    fitted = list(_with_valid_calls(_with_users_joined(messages), provider))
    return fitted if provider.quirks.images_in_results else list(_with_images_moved(fitted))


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
    """Servers check the whole history, so one bad call would spoil every later request.

    This runs over all messages on every turn, so one that is fit already is not copied.
    """
    form, reasoner = provider.quirks.call_id, provider.reasoner
    ids: dict[str, str] = {}
    for position, message in enumerate(messages):
        if isinstance(message, Reply):
            for call in message.calls:
                fits = not form or (call.id not in ids and re.fullmatch(form, call.id))
                ids[call.id] = call.id if fits else _hashed(f"{position}:{call.id}")
            calls = tuple(_valid(call, ids[call.id]) for call in message.calls)
            if calls != message.calls:
                message = replace(message, calls=calls)
            if message.reasoning and message.reasoning.origin != reasoner:
                message = replace(message, reasoning=None)
        elif isinstance(message, ToolResult):
            call_id, tool = ids[message.call_id], _name(message.tool)
            if (call_id, tool) != (message.call_id, message.tool):
                message = replace(message, call_id=call_id, tool=tool)
        yield message


def _valid(call: ToolCall, call_id: str) -> ToolCall:
    if call.is_whole and (call_id, _name(call.name)) == (call.id, call.name):
        return call
    return ToolCall(call_id, _name(call.name), call.arguments if call.is_whole else "{}")


def _hashed(text: str) -> str:
    """Nine letters and digits, which every provider takes as an id."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]


@lru_cache
def _name(name: str) -> str:
    return re.sub(r"^[^a-zA-Z_]|[^a-zA-Z0-9_-]", "_", name)[:64]


def _with_images_moved(messages: Sequence[Message]) -> Iterator[Message]:
    """Where a result holds text only, its images follow the last result as the user's."""
    images: tuple[Image, ...] = ()
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if isinstance(message, ToolResult) and message.images:
            images += message.images
            message = replace(message, images=())
        yield message
        if images and not isinstance(following, ToolResult):
            yield UserMessage("The images from those results, in order:", images)
            images = ()
