"""`synapse sandbox`."""

from typing import Annotated, Any

from typer import Argument, Option

from synapse.cli import output
from synapse.cli.authority_flags import with_authority
from synapse.cli.common import CdFlag, JsonFlag, new_app, positive

app = new_app("Try a command under the agent's confinement.")


@app.callback()
def group() -> None:
    pass


@app.command(context_settings={"allow_interspersed_args": False})
@with_authority
def run(
    command: Annotated[
        list[str],
        Argument(
            metavar="-- COMMAND...", help="A program and its arguments, or one line for bash."
        ),
    ],
    cd: CdFlag = None,
    granted: Any = None,
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", callback=positive, help="Then kill it, and exit 124."),
    ] = None,
    as_json: JsonFlag = False,
) -> int:
    """Run a command as the agent's shell would in auto mode, and exit with its code."""
    import shlex
    from dataclasses import replace

    from synapse.cli.driver import drive_command
    from synapse.config.process_env import ProcessEnv

    env = ProcessEnv.current().moved_to(cd) if cd else ProcessEnv.current()
    line = command[0] if len(command) == 1 else shlex.join(command)
    result = drive_command(env, replace(granted, timeout=timeout), line, stream=not as_json)
    for denial in result["denials"]:
        output.note(f"refused: {denial['reason']}")
    if as_json:
        output.write(output.STDOUT, output.json_line(result))
    return int(result["exit_code"])
