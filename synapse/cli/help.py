"""Help in the words of a manual page, where Typer would show Python's types."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from typer import Typer
from typer.core import TyperCommand

F = TypeVar("F", bound=Callable[..., Any])

_REMARKS = re.compile(r" *\[((?:default: |required|x>=|\d+<=x)[^]]*)\]$")


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return ["[OPTIONS]", *map(_in_usage, arguments)]

    def explained(self, ctx: Any) -> dict[str, str]:
        """Each option, and each argument that there is something to say about."""
        found = {}
        for each in self.get_params(ctx):
            if (record := each.get_help_record(ctx)) is None:
                continue
            text = _REMARKS.sub(_default_alone, record[1])
            if each.param_type_name == "option":
                found[re.sub("[<>]", "", record[0])] = text
            elif text:
                found[str(each.metavar)] = text
        return found

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Options"):
            formatter.write_dl(list(self.explained(ctx).items()))


class App(Typer):
    def command(self, name: str | None = None, **options: Any) -> Callable[[F], F]:
        return super().command(name, **{"cls": Command, **options})


def _in_usage(argument: Any) -> str:
    """A metavar that has brackets or dots of its own is shown as it is."""
    text: str = argument.metavar
    if text.startswith("[") or "..." in text:
        return text
    text += "..." if argument.nargs == -1 else ""
    return text if argument.required else f"[{text}]"


def _default_alone(remarks: re.Match[str]) -> str:
    default = re.match(r"default: ([^;]*)", remarks[1])
    return f" Default: {default[1].removesuffix('.')}." if default else ""
