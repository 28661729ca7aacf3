"""Starts a chat, after checking that the terminal and the optional packages allow one."""

import os
from importlib.util import find_spec

from synapse.cli.invocation import Invocation
from synapse.core.errors import InvalidError, needs_extra


def start_chat(invocation: Invocation, words: list[str], resume: str | None) -> int:
    """Chat until the user leaves, and return the exit code.

    `words` are the first message, if any. `resume` names a session to continue.
    """
    if not (os.isatty(0) and os.isatty(1)):
        hint = "In a script, use `synapse exec`, or `synapse chat --pipe`."
        raise InvalidError("usage", "A conversation needs a terminal.", hint=hint)
    if find_spec("prompt_toolkit") is None:
        raise needs_extra("chat", "A conversation")
    env = invocation.for_many()

    from synapse.cli.chat.loop import chat

    return chat(env, invocation, " ".join(words), resume)
