"""`--output-schema`: the answer must be one JSON value that matches, whatever the provider says."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from synapse.core import strict_json
from synapse.core.errors import InvalidError, Unverified
from synapse.core.messages import Reply
from synapse.core.text import count, one_line

_FENCED = re.compile(r"(`{3,10})(?:json\w*)?(.*)\1", re.DOTALL | re.IGNORECASE)
_PROBLEMS_SHOWN = 10


class Schema:
    def __init__(self, document: Any) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry, Resource
        from referencing.jsonschema import DRAFT202012

        if not isinstance(document, dict):
            raise _unusable("it must be a JSON object")
        is_named = isinstance(document.get("$schema"), str)
        dialect = validators.validator_for(document if is_named else {}, Draft202012Validator)
        try:
            dialect.check_schema(document)
        except SchemaError as error:
            dialect_note = " in Python's syntax" if error.validator_value == "regex" else ""
            raise _unusable(f"{error.json_path}: {one_line(error.message)}{dialect_note}") from None
        # An empty registry fetches nothing, so a schema cannot make us open a URL or a file.
        registry: Registry[Any] = Registry()
        resource = Resource.from_contents(document, DRAFT202012)
        for reference in _dangling(resource, registry.resolver_with_root(resource)):
            raise _unusable(
                f"$ref {reference!r} is not in this file as a schema, and nothing is fetched"
            )
        self._validator = dialect(document, registry=registry)

    def read(self, answer: str) -> Any:
        """The value in an answer. A ValueError says what is wrong with it."""
        from jsonschema.exceptions import best_match

        fenced = _FENCED.fullmatch(answer.strip())
        try:
            value = strict_json.parse(fenced[2] if fenced else answer)
            errors = list(islice(self._validator.iter_errors(value), _PROBLEMS_SHOWN))
        except RecursionError:
            raise ValueError("the schema refers to itself without end") from None
        if errors:
            causes = [best_match([error]) for error in errors]
            raise ValueError("; ".join(f"{e.json_path}: {_short(e.message)}" for e in causes))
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


def _dangling(resource: Any, resolver: Any) -> Iterator[str]:
    from referencing.exceptions import Unresolvable

    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in (keywords[key] for key in ("$ref", "$dynamicRef") if key in keywords):
        try:
            if not isinstance(resolver.lookup(reference).contents, dict | bool):
                yield reference
        except (Unresolvable, ValueError, TypeError, AttributeError):
            yield reference
    for part in resource.subresources():
        yield from _dangling(part, resolver.in_subresource(part))


def _short(message: str) -> str:
    """jsonschema quotes the whole value first, and names the fault last."""
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"


def _unusable(reason: str) -> InvalidError:
    return InvalidError("input", f"The output schema is not valid: {reason}.")
