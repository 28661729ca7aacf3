"""The finish condition of `--output-schema`. Synapse validates, whatever the provider enforces."""

import re
from typing import Any

from synapse.agent.conversation import Conversation
from synapse.agent.rounds import RepairRounds
from synapse.core import strict_json
from synapse.core.errors import InvalidError, Unverified
from synapse.core.frozen import Frozen
from synapse.core.messages import Reply
from synapse.core.schema import Validator
from synapse.core.text import format_count, one_line

_FENCED = re.compile(r"(`{3,10})(?:json\w*)?(.*)\1", re.DOTALL | re.IGNORECASE)


class Schema:
    """The JSON Schema that an answer must match."""

    def __init__(self, document: Any) -> None:
        """Raise `InvalidError` if `document` is not a valid schema."""
        self.document = document
        try:
            self._validator = Validator(document)
        except ValueError as error:
            raise InvalidError("input", f"The output schema is not valid: {error}.") from None

    def read(self, answer: str) -> Any:
        """Return the JSON value in an answer. Raise `ValueError` with what is wrong."""
        fenced = _FENCED.fullmatch(answer.strip())
        value = strict_json.parse(fenced[2] if fenced else answer)
        self._validator.check(value)
        return value


class MatchesSchema(Frozen):
    """Passes when the answer is one JSON value that matches the schema."""

    schema: Schema
    conversation: Conversation
    rounds: RepairRounds

    async def __call__(self, reply: Reply) -> str | None:
        try:
            self.schema.read(self.conversation.answer)
        except ValueError as problem:
            if not self.rounds.take():
                rounds = format_count(self.rounds.limit, "repair round")
                raise Unverified(
                    "schema_mismatch",
                    f"The answer does not match the schema after "
                    f"{rounds}: {one_line(str(problem), 500)}",
                ) from None
            return (
                f"Your answer does not match the schema: {problem}\n"
                "Answer again, with the JSON value alone."
            )
        return None
