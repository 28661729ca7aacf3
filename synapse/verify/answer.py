"""The finish condition that the model's last reply is a complete answer."""

from synapse.core.errors import LimitReached, SynapseError
from synapse.core.messages import Reply
from synapse.core.text import one_line

_MAX_RETRIES = 3


class CompleteAnswer:
    """Asks again after a reply that is empty or cut off, and ends the run on a refusal."""

    def __init__(self) -> None:
        self._bad_replies = 0
        """The number of such replies in a row."""

    async def __call__(self, reply: Reply) -> str | None:
        if reply.stop == "refusal":
            detail = one_line(reply.text) or "no reason was given"
            raise SynapseError("refusal", f"The model or a content filter refused: {detail}")
        if reply.stop == "end" and reply.text.strip():
            self._bad_replies = 0
            return None
        self._bad_replies += 1
        if reply.stop == "length":
            if self._bad_replies > _MAX_RETRIES:
                raise LimitReached(
                    "output_cut",
                    "The model's answer was cut off at its output limit again and again.",
                    hint="Ask for a shorter answer, or for it to be written to a file.",
                )
            return "Your reply was cut off. Continue exactly where it stopped, repeating nothing."
        if self._bad_replies > _MAX_RETRIES:
            raise SynapseError(
                "empty_reply", "The model keeps sending empty replies.", hint="Try another model."
            )
        return "Your reply was empty. Go on with the task, or give your answer."
