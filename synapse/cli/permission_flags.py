"""The flags that say what a run may do, declared once for every command that takes them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from synapse.cli.common import flag_group, repeatable
from synapse.sandbox.backends import BackendChoice

if TYPE_CHECKING:
    from synapse.runtime.options import RunOptions

MODE_DESCRIPTIONS = {
    "ask": "writes and commands are approved on the terminal",
    "auto": "never asks; commands run only in the sandbox",
    "full-access": "never asks; commands run on this machine",
}
"""Each permission mode, as it is explained to the user."""


def _parse_permission_flags(
    add_dirs: Annotated[
        list[Path] | None, repeatable("--add-dir", "DIR", "Count a directory as workspace too.")
    ] = None,
    permission_mode: Annotated[
        str | None, Option(metavar="MODE", help="ask, auto (sandboxed) or full-access.")
    ] = None,
    yolo: Annotated[bool, Option("--yolo", help="The same as full-access.")] = False,
    read_only: Annotated[
        bool, Option("--read-only", help="auto, with nothing writable but scratch space.")
    ] = False,
    allow: Annotated[
        list[str] | None, repeatable("--allow", "RULE", "Allow TOOL or TOOL(PATTERN).")
    ] = None,
    deny: Annotated[
        list[str] | None, repeatable("--deny", "RULE", "Deny TOOL or TOOL(PATTERN).")
    ] = None,
    protect: Annotated[
        list[str] | None, repeatable("--protect", "GLOB", "Paths that the run may not change.")
    ] = None,
    hosts: Annotated[
        list[str] | None, repeatable("--allow-host", "HOST[:PORT]", "A host that may be reached.")
    ] = None,
    variables: Annotated[
        list[str] | None, repeatable("--env", "NAME", "Pass a variable into the sandbox.")
    ] = None,
    sandbox_backend: Annotated[
        BackendChoice | None, Option(help="auto prefers Bubblewrap.")
    ] = None,
) -> "RunOptions":
    """Return run options in which only these flags are set."""
    from synapse.core.errors import InvalidError
    from synapse.core.modes import Mode
    from synapse.runtime.options import RunOptions

    mode = None if permission_mode is None else Mode.parse(permission_mode)
    if yolo and mode not in (None, Mode.FULL_ACCESS):
        message = f"--yolo and --permission-mode {mode} contradict each other."
        raise InvalidError("usage", message, hint="Give only one.")
    if yolo:
        mode = Mode.FULL_ACCESS
    return RunOptions(
        add_dirs=[str(path.absolute()) for path in add_dirs or ()],
        mode=mode,
        read_only=read_only,
        allow=allow or (),
        deny=deny or (),
        protect=protect or (),
        hosts=hosts or (),
        variables=variables or (),
        backend=sandbox_backend,
    )


with_permission_flags = flag_group("permission_options", _parse_permission_flags)
"""Adds these flags to a command, which gets them as `RunOptions` in `permission_options`."""
