"""Starts and kills host processes, so that a cancellation at any moment leaves none behind."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any


async def spawn(*command: str | Path, **options: Any) -> asyncio.subprocess.Process:
    """Start a process in its own session, so that Ctrl-C reaches only Synapse.

    If this call is cancelled while the process is starting, the process is killed.
    """
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(*command, start_new_session=True, **options)
    )
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(OSError):
            process = await starting
            kill(process)
            await process.communicate()
        raise


def kill(process: asyncio.subprocess.Process) -> None:
    """Send SIGKILL to a process from `spawn` and to its group, unless it has already ended.

    bwrap's child would otherwise wait for ever for a parent that was killed while it started.
    asyncio's own ways to kill a process poll it first. That can reap it without the event loop
    knowing, which then prints a warning and reports a false exit code.
    """
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a zombie.
            os.killpg(process.pid, signal.SIGKILL)
