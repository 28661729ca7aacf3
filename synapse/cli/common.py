"""What every command module needs from Typer."""

from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def new_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
