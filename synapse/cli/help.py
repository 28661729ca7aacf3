"""Makes `--help` read like a manual page, where Typer would show Python's types."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from typer import Typer
from typer.core import TyperCommand

F = TypeVar("F", bound=Callable[..., Any])

_TYPER_SUFFIX = re.compile(r" *\[((?:default: |required|x>=|\d+<=x)[^]]*)\]$")
"""What Typer appends to a parameter's help, such as `[default: 4; 1<=x<=1000]`."""


class PlainHelpCommand(TyperCommand):
    """A command whose help shows no types, ranges or `[required]` marks."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words that follow the command's name in the usage line."""
        arguments = [param for param in self.params if param.param_type_name == "argument"]
        return ["[OPTIONS]", *(_usage_piece(argument) for argument in arguments)]

    def help_rows(self, ctx: Any) -> dict[str, str]:
        """Return the help text of every option, and of each argument that has any, by its label."""
        rows = {}
        for param in self.get_params(ctx):
            record = param.get_help_record(ctx)
            if record is None:
                continue
            label, text = record
            text = _TYPER_SUFFIX.sub(_keep_only_default, text)
            if param.param_type_name == "option":
                rows[re.sub("[<>]", "", label)] = text
            elif text:
                rows[str(param.metavar)] = text
        return rows

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments and options as one section."""
        with formatter.section("Options"):
            formatter.write_dl(list(self.help_rows(ctx).items()))


class PlainHelpApp(Typer):
    """A Typer app whose commands are `PlainHelpCommand`s unless they name another class."""

    def command(self, name: str | None = None, **options: Any) -> Callable[[F], F]:
        options.setdefault("cls", PlainHelpCommand)
        return super().command(name, **options)


def _usage_piece(argument: Any) -> str:
    """Return an argument's metavar, with dots if it repeats and brackets if it is optional."""
    text: str = argument.metavar
    is_already_marked = text.startswith("[") or "..." in text
    if is_already_marked:
        return text
    if argument.nargs == -1:
        text += "..."
    return text if argument.required else f"[{text}]"


def _keep_only_default(suffix: re.Match[str]) -> str:
    if default := re.match(r"default: ([^;]*)", suffix[1]):
        return f" Default: {default[1].removesuffix('.')}."
    return ""
