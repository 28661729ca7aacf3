"""`synapse completion`: prints a shell's completion script, and answers that script's requests."""

from typing import Annotated, Any, Literal

from typer import Argument

from synapse.cli.common import single_command_app

_COMPLETE_VARIABLE = "_SYNAPSE_COMPLETE"

app, command = single_command_app(
    'Print a shell\'s completion script. Use it with: eval "$(synapse completion bash)"'
)


@command
def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Argument(metavar="bash|zsh|fish")],
) -> int:
    """Print the completion script for a shell."""
    import typer

    return complete(typer.main.get_command(app), f"source_{shell}")


def complete(commands: Any, instruction: str) -> int:
    """Follow one of Typer's completion instructions, such as `source_bash` or `complete_zsh`."""
    from typer import completion

    completion.completion_init()  # type: ignore[attr-defined]
    return completion.shell_complete(commands, {}, "synapse", _COMPLETE_VARIABLE, instruction)
