"""`synapse chat`."""

from typing import Annotated, Any

from typer import Argument, Option

from synapse.cli.common import only_command
from synapse.cli.run_flags import with_flags_for_many

app, command = only_command(
    "Talk to the agent on a terminal. It is for trying a task before scripting it."
)


@command
@with_flags_for_many("a conversation", but=("--file", "--session-id", "--pause-for-approval"))
def chat(
    prompt: Annotated[list[str] | None, Argument(metavar="PROMPT", help="A first message.")] = None,
    invocation: Any = None,
    resume: Annotated[
        str | None, Option(metavar="ID", help="Go on in this session, or in this workspace's last.")
    ] = None,
    pipe: Annotated[bool, Option("--pipe", help="Be `synapse exec` instead.")] = False,
) -> int:
    from synapse.cli.chat.launch import start_chat

    # `main.route` has sent `--pipe` to `exec`, whose result object it must print on every path.
    return start_chat(invocation, prompt or [], resume)
