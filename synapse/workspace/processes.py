"""Starting and killing host processes, so that a cancel at any moment leaves nothing behind.

asyncio's own ways to kill a process poll it first. That can reap it behind the event loop's
back, which then prints a warning and reports a false exit code.
"""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any


async def spawn(*command: str | Path, **options: Any) -> asyncio.subprocess.Process:
    """Start a process in a session of its own, since Ctrl-C is ours to handle."""
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(*command, start_new_session=True, **options)
    )
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(OSError):
            kill(process := await starting)
            await process.communicate()
        raise


def kill(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
