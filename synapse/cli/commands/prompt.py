"""`synapse prompt`: shows a run's first request without sending it."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from synapse.cli import output
from synapse.cli.common import new_app
from synapse.cli.run_flags import with_run_flags

if TYPE_CHECKING:
    from synapse.cli.invocation import Invocation

app = new_app("Show the first request of a run. It takes the flags of `exec`, and sends nothing.")

Words = Annotated[list[str] | None, Argument(metavar="PROMPT", help="The task. `-` reads stdin.")]


@app.command()
@with_run_flags
def dump(prompt: Words = None, *, invocation: "Invocation") -> None:
    """Print the system prompt, the tools and the first message."""
    preview = invocation.preview(prompt or [])
    output.show(preview.to_json(), bool(invocation.json_format), preview.text())


@app.command()
@with_run_flags
def shape(prompt: Words = None, *, invocation: "Invocation") -> None:
    """Print the size of each part."""
    sizes = invocation.preview(prompt or []).shape()
    total = {"kind": "total", "name": f"of a window of {sizes['context_window']:,}", **sizes}
    rows = [
        [f"{part['bytes']:>9,}", f"{part['tokens']:>9,}", part["kind"], part["name"]]
        for part in (*sizes["parts"], total)
    ]
    table = output.table_text([["    bytes", "  ~tokens", "part", ""], *rows])
    output.show(sizes, bool(invocation.json_format), table)
