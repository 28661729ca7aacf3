"""`synapse serve`: starts the WebSocket gateway."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from synapse.cli.common import single_command_app
from synapse.cli.run_flags import with_flags_for_many_runs

if TYPE_CHECKING:
    from synapse.cli.invocation import Invocation

app, command = single_command_app(
    "Start a gateway on loopback that queues and runs tasks. Clients can only narrow these flags."
)


@command
@with_flags_for_many_runs("a server", allow=("--json",))
def serve(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8765,
    origins: Annotated[
        list[str] | None,
        Option("--allow-origin", metavar="URL", help="A web page that may connect. Repeatable."),
    ] = None,
    jobs: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Sessions that run at a time.")
    ] = 100,
    *,
    invocation: "Invocation",
) -> None:
    """Run the gateway until a signal stops it."""
    from synapse.cli.serving import serve_gateway

    serve_gateway(invocation, port, origins or [], jobs)
