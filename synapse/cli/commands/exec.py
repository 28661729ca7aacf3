"""`synapse exec`."""

from typing import Annotated, Any

from typer import Argument, Option

from synapse.cli.commands import COMMANDS
from synapse.cli.common import only_command
from synapse.cli.run_flags import EXIT_CODES, with_run_flags
from synapse.core.errors import InvalidError

app, command = only_command(
    "Carry out a task. The exit code says whether it was verified.", epilog=EXIT_CODES
)


@command
@with_run_flags
def execute(
    prompt: Annotated[
        list[str] | None,
        Argument(
            metavar="PROMPT", help="The task. Without one, stdin is the task. `-` waits for stdin."
        ),
    ] = None,
    invocation: Any = None,
    resume: Annotated[
        str | None, Option(metavar="ID", help="Go on in this session, or in this workspace's last.")
    ] = None,
    bare: Annotated[bool, Option("--bare-command", hidden=True)] = False,
) -> int:
    if bare and prompt and prompt[0] in COMMANDS:
        hint = f"Put flags after it. To send it as a task: synapse exec {prompt[0]} …"
        raise InvalidError("usage", f"{prompt[0]!r} is a command, and must come first.", hint=hint)
    if bare and not prompt and invocation.could_chat:
        from synapse.cli.chat.launch import start_chat

        return start_chat(invocation, [], resume)
    return int(invocation.run(prompt or [], resume, use_stdin=True))
