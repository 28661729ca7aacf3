"""Writes the parts of the manual that come from the code. A test fails if they are out of date."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from synapse.core.events import Event, TextStreamed
from synapse.core.result import RESULT_VERSION, RunResult

DOCS = Path(__file__).parents[1] / "docs"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_of(kind: type, definitions: dict[str, Any], **more: Any) -> dict[str, Any]:
    """Every field is always printed. Later releases add some, so others are not forbidden."""
    schema = TypeAdapter(kind).json_schema()
    definitions |= schema.pop("$defs", {})
    schema["properties"] = more | schema["properties"]
    for each in (schema, *definitions.values()):
        each["required"] = list(each["properties"])
        for field in each["properties"].values():
            field.pop("title", None)
            field.pop("default", None)
    return schema


def schemas() -> dict[str, dict[str, Any]]:
    own, shared = {}, {}
    tags = {"type": {"const": "result"}, "version": {"const": RESULT_VERSION}}
    seq = {"type": "integer", "minimum": 1}
    kinds = [kind for kind in Event.__subclasses__() if kind is not TextStreamed]
    lines = [schema_of(kind, shared, type={"const": kind.type}, seq=seq) for kind in kinds]
    lines.append(schema_of(RunResult, shared, **tags, seq=seq))
    return {
        "result": schema_of(RunResult, own, **tags) | {"title": "The result", "$defs": own},
        "event": {"title": "A line of --jsonl", "oneOf": lines, "$defs": shared},
    }


def generated() -> Iterator[tuple[Path, str]]:
    for name, schema in schemas().items():
        yield DOCS / "schemas" / f"{name}.json", json.dumps(DIALECT | schema, indent=1) + "\n"


if __name__ == "__main__":
    for path, text in generated():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")
