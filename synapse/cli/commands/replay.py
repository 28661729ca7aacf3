"""`synapse replay`."""

from typing import Annotated, Any

from typer import Argument

from synapse.cli.common import only_command
from synapse.cli.run_flags import EXIT_CODES, with_run_flags

app, command = only_command(
    "Play a session again, here. Its recorded replies meet the real tools and checks, with no key.",
    epilog=EXIT_CODES,
)


@command
@with_run_flags
def replay(
    source: Annotated[
        str, Argument(metavar="ID|FILE", help="A session, its log, or its JSON export.")
    ],
    invocation: Any = None,
) -> int:
    return int(invocation.replay(source))
