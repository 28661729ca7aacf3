"""Running a plugin's command in a shell, with a JSON request on stdin and its reply on stdout."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path

from synapse.core.messages import Json
from synapse.core.text import decode
from synapse.plugins.manifest import FOLDER_VARIABLE
from synapse.sandbox.shell import CommandResult, Shell
from synapse.store.outputs import Outputs

MAX_OUTPUT_BYTES = 2**20

# The command's stderr is added to the output only if the command fails.
_SCRIPT = """exec 3>&1; errors=$( (eval {command}) 2>&1 >&3 3>&- <{request} ); code=$?
[ "$code" = 0 ] || printf '%s' "$errors"; exit "$code"
"""


def environment_prelude(folder: Path) -> str:
    """Return the shell line that sets up the environment for a command of the plugin in `folder`.

    Python's bytecode cache is turned off, since writing it there would change the plugin's hash.
    """
    return f"export {FOLDER_VARIABLE}={shlex.quote(str(folder))} PYTHONDONTWRITEBYTECODE=1\n"


async def run_plugin_command(
    shell: Shell, outputs: Outputs, folder: Path, command: str, request: Json, seconds: float
) -> CommandResult:
    """Run `command` with `request` on its stdin, for at most `seconds`.

    The request goes through a file among the saved outputs, which a sandbox can read but not write.
    """
    path, file = outputs.create(journal=False)
    with file:
        file.write(json.dumps(outputs.redact(request)).encode() + b"\n")
    path = path.rename(outputs.folder / f"request-{os.urandom(8).hex()}.json")
    script = _SCRIPT.format(command=shlex.quote(command), request=shlex.quote(str(path)))
    output = bytearray()

    def collect(chunk: bytes) -> None:
        # One byte over the limit is kept, to show that the limit was exceeded.
        output.extend(chunk[: MAX_OUTPUT_BYTES + 1 - len(output)])

    try:
        finished = await shell.run(environment_prelude(folder) + script, seconds, collect)
    finally:
        path.unlink()
    text = decode(bytes(output)).strip()
    if len(output) > MAX_OUTPUT_BYTES:
        text += "\n[Cut at 1 MiB.]"
    return replace(finished, output=text)
