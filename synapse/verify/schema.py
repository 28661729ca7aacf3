"""`--output-schema`: the answer must be one JSON value that matches, whatever the provider says."""

import re
from collections.abc import Callable
from typing import Any

from synapse.core import strict_json
from synapse.core.errors import InvalidError, Unverified
from synapse.core.messages import Reply
from synapse.core.schema import Validator
from synapse.core.text import count, one_line

_FENCED = re.compile(r"(`{3,10})(?:json\w*)?(.*)\1", re.DOTALL | re.IGNORECASE)


class Schema:
    def __init__(self, document: Any) -> None:
        try:
            self._validator = Validator(document)
        except ValueError as error:
            raise InvalidError("input", f"The output schema is not valid: {error}.") from None

    def read(self, answer: str) -> Any:
        """The value in an answer. A ValueError says what is wrong with it."""
        fenced = _FENCED.fullmatch(answer.strip())
        self._validator.check(value := strict_json.parse(fenced[2] if fenced else answer))
        return value


class MatchesSchema:
    def __init__(self, schema: Schema, rounds: int, answer: Callable[[], str]) -> None:
        self._schema = schema
        self._rounds = rounds
        self._answer = answer
        self._rounds_used = 0

    async def __call__(self, reply: Reply) -> str | None:
        try:
            self._schema.read(self._answer())
        except ValueError as problem:
            if self._rounds_used == self._rounds:
                raise Unverified(
                    "schema_mismatch",
                    f"The answer does not match the schema after "
                    f"{count(self._rounds, 'repair round')}: {one_line(str(problem), 500)}",
                ) from None
            self._rounds_used += 1
            return (
                f"Your answer does not match the schema: {problem}\n"
                "Answer again, with the JSON value alone."
            )
        return None
