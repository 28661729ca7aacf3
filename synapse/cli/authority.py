"""The flags that say what a run may do, for every command that takes them."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from synapse.core.modes import Mode

PermissionMode = Annotated[
    str | None,
    Option("--permission-mode", metavar="MODE", help="ask, auto (sandboxed) or full-access."),
]
Yolo = Annotated[bool, Option("--yolo", help="The same as full-access.")]
ReadOnly = Annotated[
    bool, Option("--read-only", help="auto, with nothing writable but scratch space.")
]
Allow = Annotated[
    list[str] | None,
    Option("--allow", metavar="RULE", help="Allow TOOL or TOOL(PATTERN). Repeatable."),
]
Deny = Annotated[
    list[str] | None,
    Option("--deny", metavar="RULE", help="Deny TOOL or TOOL(PATTERN). Repeatable."),
]


def chosen_mode(name: str | None, yolo: bool) -> "Mode | None":
    from synapse.core.errors import InvalidError
    from synapse.core.modes import Mode

    mode = None if name is None else Mode.parse(name)
    if yolo and mode not in (None, Mode.FULL_ACCESS):
        message = f"--yolo and --permission-mode {mode} contradict each other."
        raise InvalidError("usage", message, hint="Give only one.")
    return Mode.FULL_ACCESS if yolo else mode
