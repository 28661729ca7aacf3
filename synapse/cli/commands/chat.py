"""`synapse chat`: starts an interactive conversation."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from synapse.cli.common import ResumeFlag, single_command_app
from synapse.cli.run_flags import with_flags_for_many_runs

if TYPE_CHECKING:
    from synapse.cli.invocation import Invocation

app, command = single_command_app(
    "Talk to the agent on a terminal, to try a task before scripting it."
)


@command
@with_flags_for_many_runs(
    "a conversation", allow=("--file", "--session-id", "--pause-for-approval")
)
def chat(
    prompt: Annotated[list[str] | None, Argument(metavar="PROMPT", help="A first message.")] = None,
    *,
    invocation: "Invocation",
    resume: ResumeFlag = None,
    pipe: Annotated[bool, Option("--pipe", help="Run as `synapse exec` instead.")] = False,
) -> int:
    """Start a chat, and return its exit code.

    `--pipe` is declared here only for `--help`. `main.route` sends it straight to `exec`, so that
    even a usage error prints `exec`'s result object.
    """
    from synapse.cli.chat.launch import start_chat

    return start_chat(invocation, prompt or [], resume)
