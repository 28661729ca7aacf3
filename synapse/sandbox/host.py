"""The backend without confinement, for `full-access` and for commands approved in `ask`."""

import asyncio
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from synapse.sandbox.shell import INTERPRETER, SUPERVISOR


@dataclass(frozen=True)
class Unconfined:
    bash: Path
    cwd: Path
    env: Mapping[str, str]

    async def launch(self, control: socket.socket) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *(INTERPRETER, "-I", "-S", SUPERVISOR, self.bash),
            cwd=self.cwd,
            env=self.env,
            stdin=control.fileno(),
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )

    def sweep(self) -> list[str]:
        return []
