"""`synapse permissions`."""

from typing import Annotated

import typer

from synapse.cli.common import JsonFlag, new_app
from synapse.cli.output import show

app = new_app("Show or set the default permission mode.")

_MEANINGS = {
    "ask": "writes and commands are approved on the terminal",
    "auto": "never asks; commands run only in the sandbox",
    "full-access": "never asks; commands run on this machine",
}


@app.callback(invoke_without_command=True)
def default(context: typer.Context, as_json: JsonFlag = False) -> None:
    if context.invoked_subcommand is None:
        show_mode(as_json)
    elif as_json:
        context.default_map = {context.invoked_subcommand: {"as_json": True}}


@app.command("show")
def show_mode(as_json: JsonFlag = False) -> None:
    """Show the mode that runs use unless a flag says otherwise."""
    from synapse.config import settings
    from synapse.config.host import Host

    mode = settings.load(Host.current().config_file).permissions.mode
    show({"mode": mode}, as_json, f"{mode}: {_MEANINGS[mode]}")


@app.command("set")
def set_mode(
    mode: Annotated[str, typer.Argument(help="ask, auto or full-access.")],
    as_json: JsonFlag = False,
) -> None:
    """Set the mode that runs use unless a flag says otherwise."""
    from synapse.config import settings
    from synapse.config.host import Host
    from synapse.core.modes import Mode

    chosen = Mode.parse(mode)
    with settings.editing(Host.current().config_file) as config:
        config.permissions.mode = chosen
    show({"mode": chosen}, as_json, f"Now {chosen}: {_MEANINGS[chosen]}")
