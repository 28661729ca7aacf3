"""The `edit_notebook` tool. It splices one cell into the file's text, so no other byte changes."""

import json
import os
import re
import warnings
from typing import Any, Literal

from pydantic import Field

from synapse.agent.tool import Action, Arguments, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import format_count, one_line
from synapse.tools import cells
from synapse.tools.file_access import FileAccess
from synapse.tools.write import plan_rewrite


class NotebookArguments(Arguments):
    """The arguments of `edit_notebook`."""

    path: SystemText
    action: Literal["replace", "insert", "delete"]
    cell: int = Field(ge=0, description="From 0. insert goes before it")
    source: str | None = None
    cell_type: Literal["code", "markdown", "raw"] | None = None


class EditNotebook(Frozen, Tool[NotebookArguments]):
    """Edits one cell of a Jupyter notebook, which must be valid both before and after."""

    name = "edit_notebook"
    description = "Replace, insert or delete one cell of a Jupyter notebook."
    arguments = NotebookArguments
    files: FileAccess

    def plan(self, arguments: NotebookArguments) -> Action:
        if arguments.source is None and arguments.action != "delete":
            raise ToolError(f"Not run: {arguments.action} needs `source`. Give the cell's text.")
        target = self.files.locate(arguments.path)

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            if before is None:
                raise self.files.not_found_error(target)
            self.files.refuse_redaction_markers(target.name, arguments.source or "", before)
            if problem := _problem(before):
                raise ToolError(
                    f"{target.name} is not a valid notebook: {problem}. Mend it with edit_file."
                )
            after = apply_edit(before.decode(), arguments).encode(errors="backslashreplace")
            if problem := _problem(after):
                raise ToolError(
                    f"Nothing was changed, since the notebook would not be valid: {problem}. "
                    "Try another cell_type, or use edit_file."
                )
            return after, f"Done: {arguments.action} at cell {arguments.cell} of {target.name}."

        return plan_rewrite(self.files, target, rewrite)


def apply_edit(text: str, edit: NotebookArguments) -> str:
    """Return a notebook's text with one cell replaced, inserted or deleted."""
    list_start, spans = cells.find_spans(text)
    index = edit.cell
    is_append = edit.action == "insert" and index == len(spans)
    if index >= len(spans) and not is_append:
        raise ToolError(
            f"There is no cell {index}: the notebook has {format_count(len(spans), 'cell')}. "
            "Count from 0, as read_file does."
        )
    if edit.action == "delete":
        return _delete_cell(text, list_start, spans, index)

    indent, line_break = _detect_layout(text)

    def render(cell: dict[str, Any]) -> str:
        cell_json = json.dumps(_update_cell(cell, edit), indent=indent, ensure_ascii=False)
        return cell_json.replace("\n", line_break)

    if edit.action == "replace":
        start, end = spans[index]
        return text[:start] + render(json.loads(text[start:end])) + text[end:]
    new_cell = render(_empty_cell(text))
    if not spans:
        return text[:list_start] + line_break + new_cell + text[list_start:]
    if is_append:
        _, end = spans[-1]
        return text[:end] + "," + line_break + new_cell + text[end:]
    start, _ = spans[index]
    return text[:start] + new_cell + "," + line_break + text[start:]


def _delete_cell(text: str, list_start: int, spans: list[cells.Span], index: int) -> str:
    """Remove a cell with the separator after it or, if it is the last, the one before it."""
    start, end = spans[index]
    if index + 1 < len(spans):
        end, _ = spans[index + 1]
    elif index > 0:
        _, start = spans[index - 1]
    else:
        start = list_start
    return text[:start] + text[end:]


def _detect_layout(text: str) -> tuple[str | None, str]:
    """Return a notebook's unit of indentation, and a line break indented to the depth of a cell.

    A notebook that is all on one line has neither.
    """
    match = re.match(r"\ufeff?\s*\{(\r?\n)([ \t]*)", text)
    if match is None:
        return None, ""
    newline, indent = match.groups()
    return indent, newline + 2 * indent


def _empty_cell(notebook_text: str) -> dict[str, Any]:
    notebook = json.loads(notebook_text.removeprefix("\ufeff"))
    cell: dict[str, Any] = {"cell_type": "code"}
    if notebook["nbformat_minor"] >= 5:  # Cells have ids since format 4.5.
        cell["id"] = os.urandom(4).hex()
    cell["metadata"] = {}
    return cell


def _update_cell(cell: dict[str, Any], edit: NotebookArguments) -> dict[str, Any]:
    """Return `cell` with the edit's source and type, and without the old code's outputs.

    Its keys keep their order. If the set of keys changes, they are sorted, as Jupyter does.
    """
    cell_type = edit.cell_type or cell["cell_type"]
    updated = dict(cell)
    updated["cell_type"] = cell_type
    updated["source"] = (edit.source or "").splitlines(keepends=True)
    if cell_type == "code":
        updated.pop("attachments", None)
        updated["execution_count"] = None
        updated["outputs"] = []
    else:
        updated.pop("execution_count", None)
        updated.pop("outputs", None)
    if updated.keys() == cell.keys():
        return updated
    return dict(sorted(updated.items()))


def _problem(data: bytes) -> str | None:
    """Return why `data` is not a valid notebook, or None if it is one."""
    import nbformat

    try:
        notebook = json.loads(data.decode("utf-8-sig"))
        if not isinstance(notebook, dict):
            raise ValueError("it is not a JSON object")
        with warnings.catch_warnings(action="ignore"):
            nbformat.validate(notebook, version=4)
    except (ValueError, AttributeError, LookupError, TypeError, RecursionError) as error:
        return one_line(str(error))
    except nbformat.ValidationError as error:
        return one_line(error.message)
    return None
