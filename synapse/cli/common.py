"""What every command module needs from Typer."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO, get_args

import typer

from synapse.cli.help import App
from synapse.core.errors import InvalidError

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
    return App(
        help=description,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def only_command(
    description: str, epilog: str | None = None
) -> tuple[typer.Typer, Callable[[Any], Any]]:
    """An app without subcommands, and the decorator for its one function."""
    app = new_app(description)
    settings = app.info.context_settings
    return app, app.command(help=description, epilog=epilog, context_settings=settings)


def flag_group(
    name: str, gather: Callable[..., Any], hidden: Collection[str] = ()
) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that declares the flags of `gather` in the place of the parameter `name`.

    That parameter then gets what `gather` makes of them.
    """
    flags = dict(inspect.signature(gather).parameters)
    for flag in hidden:
        kind, option = get_args(flags[flag].annotation)
        option = copy.copy(option)
        option.hidden = True
        flags[flag] = flags[flag].replace(annotation=Annotated[kind, option])

    def decorate(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def command(**values: Any) -> Any:
            gathered = gather(**{flag: values.pop(flag) for flag in flags})
            return function(**{name: gathered}, **values)

        parameters = [
            parameter
            for own in inspect.signature(function).parameters.values()
            for parameter in (flags.values() if own.name == name else [own])
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def refuse_together(given: dict[str, object]) -> None:
    """`given` has flags of which at most one may be set."""
    if len(flags := [flag for flag, value in given.items() if value]) > 1:
        message = f"{flags[0]} and {flags[1]} contradict each other."
        raise InvalidError("usage", message, hint="Give only one.")


def repeated(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{meaning} Repeatable.")


@contextmanager
def reading(file: Path) -> Iterator[BinaryIO]:
    """`-` is stdin, which stays open."""
    is_stdin = str(file) == "-"
    try:
        with open(0 if is_stdin else file, "rb", closefd=not is_stdin) as stream:
            yield stream
    except OSError as error:
        raise InvalidError("input", f"Cannot read {file}: {error.strerror}.") from None
