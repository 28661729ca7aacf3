"""JSON Schemas from users and servers. Nothing that one refers to is ever fetched."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from synapse.core.text import one_line

_PROBLEMS_SHOWN = 10


class Validator:
    def __init__(self, document: Any) -> None:
        """A ValueError says why the schema is of no use."""
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry, Resource
        from referencing.jsonschema import DRAFT202012

        if not isinstance(document, dict):
            raise ValueError("it must be a JSON object")
        is_named = isinstance(document.get("$schema"), str)
        dialect = validators.validator_for(document if is_named else {}, Draft202012Validator)
        try:
            dialect.check_schema(document)
        except SchemaError as error:
            note = " in Python's syntax" if error.validator_value == "regex" else ""
            raise ValueError(f"{error.json_path}: {one_line(error.message)}{note}") from None
        # An empty registry fetches nothing, so a schema cannot make us open a URL or a file.
        registry: Registry[Any] = Registry()
        resource = Resource.from_contents(document, DRAFT202012)
        reference = next(_dangling(resource, registry.resolver_with_root(resource)), None)
        if reference is not None:
            raise ValueError(
                f"$ref {reference!r} is not in this file as a schema, and nothing is fetched"
            )
        self._validator = dialect(document, registry=registry)

    def check(self, value: Any) -> None:
        """A ValueError says what is wrong with `value`."""
        from jsonschema.exceptions import best_match

        try:
            errors = list(islice(self._validator.iter_errors(value), _PROBLEMS_SHOWN))
        except RecursionError:
            raise ValueError("the schema refers to itself without end") from None
        if errors:
            causes = [best_match([error]) for error in errors]
            raise ValueError("; ".join(f"{e.json_path}: {_short(e.message)}" for e in causes))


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
