import json

import nbformat
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from harness import call
from synapse.tools.notebook import NotebookArguments, apply_edit

FLAGS = {"mode": "full-access", "flags": ["--tool", "edit_notebook"]}


def edit(action, cell, **more):
    return call("edit_notebook", path="a.ipynb", action=action, cell=cell, **more)


def test_cells_are_read_replaced_inserted_and_deleted(synapse, repo):
    picture = new_output(
        "display_data", data={"image/png": "QUJD" * 9000, "text/plain": "<Figure>"}
    )
    cells = [
        new_markdown_cell("# 分析"),
        new_code_cell("plot()", outputs=[picture]),
        new_code_cell("x"),
    ]
    nbformat.write(new_notebook(cells=cells), path := repo / "a.ipynb")
    told = synapse.play(
        call("read_file", path="a.ipynb"),
        edit("replace", 1, source="a = 1\nplot(a)"),
        edit("insert", 3, source="End.", cell_type="markdown"),
        edit("delete", 2),
        edit("delete", 3),
        **FLAGS,
    )
    assert ("[Cell 1: code]\n4\tplot()" in told[0], "QUJD" in told[0], "no cell 3" in told[4]) == (
        True,
        False,
        True,
    )
    notebook = nbformat.read(path, 4)
    assert [cell.source for cell in notebook.cells] == ["# 分析", "a = 1\nplot(a)", "End."]
    assert (notebook.cells[1].outputs, notebook.cells[1].id) == ([], cells[1].id)
    assert path.read_text() == nbformat.writes(notebook) + "\n"


def test_an_invalid_notebook_and_a_denied_path_are_left_alone(synapse, repo):
    texts = ["{", "[]", '{"cells": [{}], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}']
    for text in texts:
        (repo / "a.ipynb").write_text(text)
        assert "not a valid notebook" in synapse.play(edit("delete", 0), **FLAGS)[0]
    flags = [*FLAGS["flags"], "--deny", "edit_file(*.ipynb)"]
    assert synapse.play(edit("delete", 0), mode="full-access", flags=flags)[0].startswith("Refused")


@given(
    st.lists(st.text('a"]},\\\né', max_size=6), max_size=4),
    st.sampled_from(["replace", "insert", "delete"]),
    st.integers(0, 4),
    st.sampled_from([None, 1, 4, "\t"]),
    st.booleans(),
)
def test_an_edit_touches_that_cell_alone(sources, action, at, indent, from_windows):
    def saved(cells):
        text = json.dumps(
            {"metadata": {"cells": []}, "cells": cells, "nbformat_minor": 4}, indent=indent
        )
        return "\ufeff" + text.replace("\n", "\r\n") if from_windows else text

    cells = [{"cell_type": "raw", "metadata": {}, "source": [source]} for source in sources]
    if not (room := len(cells) + (action == "insert")):
        return
    at, before = at % room, saved(cells)
    after = apply_edit(
        before, NotebookArguments(path="a", action=action, cell=at, source="new", cell_type="raw")
    )
    cells[at : at + (action != "insert")] = [
        {"cell_type": "raw", "metadata": {}, "source": ["new"]}
    ] * (action != "delete")
    assert json.loads(after.lstrip("\ufeff"))["cells"] == cells
    if indent and cells and sources:
        assert after == saved(cells)
