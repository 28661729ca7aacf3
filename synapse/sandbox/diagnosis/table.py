"""Reads `table.toml`."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from synapse.core.frozen import Frozen

Kind = Literal[
    "missing_path",
    "read_only_path",
    "missing_program",
    "variable",
    "connection",
    "refused_connection",
    "no_route",
    "masked_file",
    "refused_host",
]


class Row(Frozen):
    """The wordings of one kind of failure."""

    kind: Kind
    wordings: Sequence[str]
    needs: Sequence[str] = ()
    in_command: bool = False


class Table(Frozen):
    """The contents of `table.toml`, which explains them."""

    rows: Sequence[Row]
    credentials: Mapping[str, Sequence[str]]
    folders: Mapping[str, Sequence[str]]
    variables: Mapping[str, Sequence[str]]


@cache
def load_table() -> Table:
    """Return the table."""
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    rows = [Row(**row) for row in document["rows"]]
    return Table(rows, document["credentials"], document["folders"], document["variables"])
