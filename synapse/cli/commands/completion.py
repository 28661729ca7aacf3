"""`synapse completion`, and the answers that its script asks for."""

from typing import Annotated, Any, Literal

from typer import Argument

from synapse.cli.common import only_command

VARIABLE = "_SYNAPSE_COMPLETE"

app, command = only_command(
    'Print a shell\'s completion script. Use it with: eval "$(synapse completion bash)"'
)


@command
def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Argument(metavar="bash|zsh|fish")],
) -> int:
    import typer

    return answer(typer.main.get_command(app), f"source_{shell}")


def answer(commands: Any, instruction: str) -> int:
    from typer import completion

    completion.completion_init()  # type: ignore[attr-defined]
    return completion.shell_complete(commands, {}, "synapse", VARIABLE, instruction)
