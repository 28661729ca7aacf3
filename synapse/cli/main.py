"""The entry point: picks a command, loads only that one, and gives any failure an exit code."""

import os
import re
import signal
import sys
from importlib import import_module
from typing import Any, NoReturn

from synapse import __version__
from synapse.cli import startup
from synapse.cli.commands import COMMANDS, RUN_COMMANDS


def main() -> NoReturn:
    arguments = sys.argv[1:]
    if sorted(arguments) in (["--version"], ["--json", "--version"]):
        text = f'{{"version": "{__version__}"}}' if arguments[1:] else f"synapse {__version__}"
        os.write(1, f"{text}\n".encode())
        startup.exit_immediately(0)
    startup.pause_garbage_collection()
    startup.skip_httpx_command_line()
    startup.skip_pydantic_plugin_search()

    from synapse.cli import output, signals

    output.prepare_streams()
    command, arguments = route(arguments)
    try:
        signals.raise_on_signal()
        exit_code = _run(command, arguments)
        signals.hold()
    except signals.Signalled as signalled:
        exit_code = _fail(signalled.error, command, arguments)
    except BrokenPipeError:
        exit_code = 128 + signal.SIGPIPE
    except Exception as error:
        signals.hold()
        exit_code = _fail(error, command, arguments)
    output.flush()
    startup.exit_immediately(exit_code)


def route(arguments: list[str]) -> tuple[str | None, list[str]]:
    """The command that was meant (None for the overview), and its arguments."""
    first = arguments[0] if arguments else ""
    if first in ("--help", "-h", "help"):
        topic = [word for word in arguments[1:] if not word.startswith("-")]
        return (topic[0] if topic else None), [*topic[1:], "--help"]
    if first == "chat" and "--pipe" in arguments:
        return "exec", [word for word in arguments[1:] if word != "--pipe"]
    if re.fullmatch("[a-z][a-z-]*", first):
        return first, arguments[1:]
    return "exec", ["--bare-command", *arguments]


def _run(command: str | None, arguments: list[str]) -> int:
    import typer

    from synapse.core.errors import InvalidError

    if instruction := os.environ.get("_SYNAPSE_COMPLETE"):
        from synapse.cli.commands import completion

        return completion.answer(load(None), instruction)
    if command not in (None, *COMMANDS):
        raise InvalidError(
            "usage", f"There is no command {command!r}.", hint=_suggest(command or "", arguments)
        )
    name = f"synapse {command}" if command else "synapse"
    loaded = load(command)
    if command not in RUN_COMMANDS:  # Those have more to import, and do this themselves.
        startup.resume_garbage_collection()
    try:
        return int(loaded.main(arguments, name, standalone_mode=False) or 0)
    except typer.TyperException as error:
        if arguments and arguments[0] in getattr(loaded, "commands", ()):
            name += f" {arguments[0]}"
        message = error.format_message().replace("Value error, ", "")
        raise InvalidError("usage", message, hint=f"See: {name} --help") from None
    except SystemExit:  # Typer's answer to a closed stdout.
        raise BrokenPipeError from None


def load(command: str | None) -> Any:
    """One command, or for None the group of them all."""
    import typer

    if command:
        loaded = typer.main.get_command(import_module(f"synapse.cli.commands.{command}").app)
        loaded.name = command
        return loaded
    return typer.core.TyperGroup(
        commands={name: load(name) for name in COMMANDS},
        help='A headless coding agent. `synapse "a task"` is short for `synapse exec`.',
        epilog="Each command has its own --help. `synapse --version` prints the version.",
        options_metavar="",
        rich_markup_mode=None,
    )


def _fail(error: Exception, command: str | None, arguments: list[str]) -> int:
    from synapse.cli.failure import fail
    from synapse.core.errors import explain

    is_run = command in RUN_COMMANDS
    return fail(explain(error), arguments, is_run=is_run, has_output=is_run and command != "demo")


def _suggest(command: str, arguments: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(command, (*COMMANDS, "--version"), n=1)
    guess = f"Did you mean {close[0]!r}?" if close else "For the commands: synapse --help."
    return f"{guess} To send it as a task: synapse exec {command}{' ...' if arguments else ''}"
