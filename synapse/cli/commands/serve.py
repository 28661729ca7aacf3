"""`synapse serve`."""

from typing import Annotated, Any

from typer import Option

from synapse.cli.common import only_command
from synapse.cli.run_flags import with_flags_for_many

app, command = only_command(
    "Be a gateway on loopback that queues and runs tasks. Clients can only narrow these flags."
)


@command
@with_flags_for_many("a server", but=("--json",))
def serve(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8765,
    origins: Annotated[
        list[str] | None,
        Option("--allow-origin", metavar="URL", help="A web page that may connect. Repeatable."),
    ] = None,
    jobs: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Sessions that run at a time.")
    ] = 100,
    invocation: Any = None,
) -> None:
    from synapse.cli.serving import serve_gateway

    serve_gateway(invocation, port, origins or [], jobs)
