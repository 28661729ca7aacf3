"""The first finish condition: the model's last reply is a whole answer."""

from synapse.core.errors import LimitReached, SynapseError
from synapse.core.messages import Reply
from synapse.core.text import one_line

_MAX_REPEATS = 3


class WholeAnswer:
    def __init__(self) -> None:
        self._repeats = 0

    async def __call__(self, reply: Reply) -> str | None:
        if reply.stop == "refusal":
            detail = one_line(reply.text) or "no reason was given"
            raise SynapseError("refusal", f"The model or a content filter refused: {detail}")
        if reply.stop == "end" and reply.text.strip():
            self._repeats = 0
            return None
        self._repeats += 1
        if reply.stop == "length":
            if self._repeats > _MAX_REPEATS:
                raise LimitReached(
                    "output_cut",
                    "The model's answer was cut off at its output limit again and again.",
                    hint="Ask for a shorter answer, or for it to be written to a file.",
                )
            return "Your reply was cut off. Continue exactly where it stopped, repeating nothing."
        if self._repeats > _MAX_REPEATS:
            raise SynapseError(
                "empty_reply", "The model keeps sending empty replies.", hint="Try another model."
            )
        return "Your reply was empty. Go on with the task, or give your answer."
