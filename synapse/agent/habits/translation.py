"""What a call means, in the agent's own tools."""

from synapse.core.frozen import Frozen
from synapse.core.messages import ToolCall

SEND_ALONE = (
    "Not run: the patch could not be run as part of this command. "
    "Send the patch with the apply_patch tool, and then any other commands with shell."
)


class LiteralCall(ToolCall):
    """A call that is never translated, since it was recorded by a run that knew no habits."""


class Translation(Frozen):
    """A call as the model wrote it, and as a call of one of the agent's own tools."""

    written: ToolCall
    call: ToolCall
    problem: str | None = None
    """What the model is told, if the call has no single meaning."""
    parts: tuple[ToolCall, ...] = ()
    """The calls that run in its place, in order, if it is a command with a patch among others."""
    summary: str = ""
    """That command, for people to read."""
