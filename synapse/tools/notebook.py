"""`edit_notebook`: one cell is spliced into the file's text, so every other byte stays."""

import json
import os
import re
import warnings
from typing import Any, Literal

from pydantic import Field

from synapse.agent.tool import Action, Arguments, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import count, one_line
from synapse.tools import cells
from synapse.tools.file_access import FileAccess
from synapse.tools.write import change


class NotebookArguments(Arguments):
    path: SystemText
    action: Literal["replace", "insert", "delete"]
    cell: int = Field(ge=0, description="From 0. insert goes before it")
    source: str | None = None
    cell_type: Literal["code", "markdown", "raw"] | None = None


class EditNotebook(Frozen, Tool[NotebookArguments]):
    name = "edit_notebook"
    description = "Replace, insert or delete one cell of a Jupyter notebook."
    arguments = NotebookArguments
    files: FileAccess

    def plan(self, arguments: NotebookArguments) -> Action:
        if arguments.source is None and arguments.action != "delete":
            raise ToolError(f"Not run: {arguments.action} needs `source`.")
        target = self.files.locate(arguments.path)

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            if before is None:
                raise self.files.missing(target)
            self.files.refuse_markers(arguments.source or "", before)
            _validate(before, f"{target.name} is not a valid notebook")
            after = edited(before.decode(), arguments).encode(errors="backslashreplace")
            _validate(after, "Nothing was changed, since the notebook would not be valid")
            return after, f"Done: {arguments.action} at cell {arguments.cell} of {target.name}."

        return change(self.files, target, rewrite)


def edited(text: str, edit: NotebookArguments) -> str:
    opening, spans = cells.spans(text)
    at, is_new = edit.cell, edit.action == "insert"
    if at >= len(spans) + is_new:
        raise ToolError(f"There is no cell {at}: the notebook has {count(len(spans), 'cell')}.")
    if edit.action == "delete":
        start, end = spans[at]
        if at + 1 < len(spans):
            return text[:start] + text[spans[at + 1][0] :]
        return text[: spans[at - 1][1] if at else opening] + text[end:]
    layout = re.match(r"\ufeff?\s*\{(\r?\n)([ \t]*)", text)
    newline, step = layout.groups() if layout else ("", None)
    margin = newline + 2 * (step or "")
    old = _blank(text) if is_new else json.loads(text[slice(*spans[at])])
    new = json.dumps(_filled(old, edit), indent=step, ensure_ascii=False).replace("\n", margin)
    if not is_new:
        return text[: spans[at][0]] + new + text[spans[at][1] :]
    if at < len(spans):
        return f"{text[: spans[at][0]]}{new},{margin}{text[spans[at][0] :]}"
    end = spans[-1][1] if spans else opening
    return f"{text[:end]}{',' if spans else ''}{margin}{new}{text[end:]}"


def _blank(notebook: str) -> dict[str, Any]:
    has_ids = json.loads(notebook.removeprefix("\ufeff"))["nbformat_minor"] >= 5
    return {"cell_type": "code", **({"id": os.urandom(4).hex()} if has_ids else {}), "metadata": {}}


def _filled(cell: dict[str, Any], edit: NotebookArguments) -> dict[str, Any]:
    """Outputs go, since they came from other code. Keys keep their order, or get Jupyter's."""
    kind = edit.cell_type or cell["cell_type"]
    dropped = ("attachments",) if kind == "code" else ("outputs", "execution_count")
    new = {key: value for key, value in cell.items() if key not in dropped}
    new |= {"cell_type": kind, "source": (edit.source or "").splitlines(keepends=True)}
    new |= {"execution_count": None, "outputs": []} if kind == "code" else {}
    return new if new.keys() == cell.keys() else dict(sorted(new.items()))


def _validate(data: bytes, failure: str) -> None:
    import nbformat

    try:
        notebook = json.loads(data.decode("utf-8-sig"))
        if not isinstance(notebook, dict):
            raise ValueError("it is not a JSON object")
        with warnings.catch_warnings(action="ignore"):
            nbformat.validate(notebook, version=4)
    except (ValueError, AttributeError, LookupError, TypeError, RecursionError) as error:
        raise ToolError(f"{failure}: {one_line(str(error))}") from None
    except nbformat.ValidationError as error:
        raise ToolError(f"{failure}: {one_line(error.message)}") from None
