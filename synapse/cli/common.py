"""What every command module needs from Typer."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ProviderFlag = Annotated[
    str | None, typer.Option("--provider", metavar="NAME", help="Use this provider or preset.")
]
ModelFlag = Annotated[
    str | None, typer.Option("-m", "--model", metavar="ID", help="Use this model.")
]
CdFlag = Annotated[
    Path | None, typer.Option("-C", "--cd", metavar="DIR", help="Work in this directory.")
]


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("It must be a number above 0.")
    return value


def new_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def only_command(
    description: str, epilog: str | None = None
) -> tuple[typer.Typer, Callable[[Any], None]]:
    """An app without subcommands, and the decorator for its one function."""
    app = new_app(description)
    settings = app.info.context_settings
    return app, app.command(help=description, epilog=epilog, context_settings=settings)
