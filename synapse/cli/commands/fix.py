"""`synapse fix`: makes failing checks pass, in a strict run."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from synapse.cli.common import ResumeFlag, single_command_app
from synapse.cli.run_flags import EXIT_CODES, with_run_flags
from synapse.core.modes import Mode

if TYPE_CHECKING:
    from synapse.cli.invocation import Invocation

app, command = single_command_app(
    "Make a failing --check pass, and prove it in a clean copy.", epilog=EXIT_CODES
)


@command
@with_run_flags
def fix(
    prompt: Annotated[
        list[str] | None,
        Argument(metavar="PROMPT", help="What else the model should know or do."),
    ] = None,
    *,
    invocation: "Invocation",
    resume: ResumeFlag = None,
) -> int:
    """Run the task, and return the exit code."""
    options = replace(invocation.options, fix=True, mode=invocation.options.mode or Mode.AUTO)
    return replace(invocation, options=options).run(prompt or [], resume, use_stdin=True)
