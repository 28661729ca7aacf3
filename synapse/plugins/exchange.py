"""Runs a plugin's command in a shell: JSON on its stdin, and its stdout as the answer."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path

from synapse.core.messages import Json
from synapse.core.text import decode
from synapse.plugins.manifest import FOLDER_VARIABLE
from synapse.sandbox.shell import Finished, Shell
from synapse.store.outputs import Outputs

MAX_ANSWER = 2**20

# What it writes to stderr is of interest only if it fails.
_RUN = """exec 3>&1; errors=$( (eval {command}) 2>&1 >&3 3>&- <{request} ); code=$?
[ "$code" = 0 ] || printf '%s' "$errors"; exit "$code"
"""


def prelude(folder: Path) -> str:
    """Python's cache in the plugin's folder would change its hash."""
    return f"export {FOLDER_VARIABLE}={shlex.quote(str(folder))} PYTHONDONTWRITEBYTECODE=1\n"


async def exchange(
    shell: Shell, outputs: Outputs, folder: Path, command: str, request: Json, seconds: float
) -> Finished:
    """The request lies with the saved output, which a sandbox can read and cannot write."""
    path, file = outputs.create(journal=False)
    with file:
        file.write(json.dumps(outputs.redact(request)).encode() + b"\n")
    path = path.rename(outputs.folder / f"request-{os.urandom(8).hex()}.json")
    script = _RUN.format(command=shlex.quote(command), request=shlex.quote(str(path)))
    answer = bytearray()

    def keep(chunk: bytes) -> None:
        answer.extend(chunk[: MAX_ANSWER + 1 - len(answer)])

    try:
        ran = await shell.run(prelude(folder) + script, seconds, keep)
    finally:
        path.unlink()
    cut = "\n[Cut at 1 MiB.]" if len(answer) > MAX_ANSWER else ""
    return replace(ran, output=decode(bytes(answer)).strip() + cut)
