"""`synapse replay`: runs a session's recorded replies again."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from synapse.cli.common import single_command_app
from synapse.cli.run_flags import EXIT_CODES, with_run_flags

if TYPE_CHECKING:
    from synapse.cli.invocation import Invocation

app, command = single_command_app(
    "Replay a session here: its recorded replies drive the real tools and checks. It needs no key.",
    epilog=EXIT_CODES,
)


@command
@with_run_flags
def replay(
    source: Annotated[
        str, Argument(metavar="ID|FILE", help="A session, its log, or its JSON export.")
    ],
    *,
    invocation: "Invocation",
) -> int:
    """Replay the recording, and return the exit code."""
    return invocation.replay(source)
