"""A tool from elsewhere, whose arguments are given as a JSON Schema and not as a class."""

from functools import cached_property
from typing import Any

from pydantic import ConfigDict

from synapse.agent.tool import Arguments, Tool
from synapse.core import strict_json
from synapse.core.errors import ToolError
from synapse.core.messages import Json, ToolSpec
from synapse.core.schema import Validator

# Providers refuse these at the top of a schema. The arguments are still held to them here.
_NOT_AT_THE_TOP = ("$schema", "$id", "anyOf", "oneOf", "allOf", "not", "enum")


class RawArguments(Arguments):
    model_config = ConfigDict(frozen=True, defer_build=True)
    values: Json


class SchemaTool(Tool[RawArguments]):
    arguments = RawArguments
    schema: Json

    def spec(self) -> ToolSpec:
        schema = self.schema
        kept = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
        branches = [b for key in ("anyOf", "oneOf", "allOf") for b in schema.get(key, ())]
        properties = {
            name: part
            for branch in (*branches, schema)
            if isinstance(branch, dict)
            for name, part in branch.get("properties", {}).items()
        }
        return ToolSpec(self.name, self.description, _with_items(kept | {"properties": properties}))

    def parse(self, text: str) -> RawArguments:
        try:
            self._validator.check(values := strict_json.parse(text.strip() or "{}"))
        except ValueError as error:
            raise ToolError(f"Not run: the arguments do not fit the schema: {error}.") from None
        return RawArguments.model_construct(values=values)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.schema)


def _with_items(schema: Any) -> Any:
    """OpenAI refuses an array that does not say what it holds."""
    if isinstance(schema, list):
        return list(map(_with_items, schema))
    if not isinstance(schema, dict):
        return schema
    filled = {key: _with_items(value) for key, value in schema.items()}
    return (
        filled | {"items": {}}
        if schema.get("type") == "array" and "items" not in schema
        else filled
    )
