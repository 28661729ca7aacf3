"""Connects `mcp serve` to this process's signals."""

import asyncio

from synapse.cli import signals
from synapse.cli.invocation import Invocation
from synapse.config.host import Host
from synapse.core.errors import Interrupted, InvalidError
from synapse.runtime.terms import refuse_unfit_workspace, settle
from synapse.workspace.location import shut_out


def serve_mcp(invocation: Invocation) -> None:
    options, host = invocation.options, Host.current()
    for_one_run = {
        "--file": invocation.files,
        "--json": invocation.form == "json",
        "--jsonl": invocation.form,
        "--output": invocation.copy,
        "--patch": options.patch,
        "--session-id": invocation.session_id,
        "--pause-for-approval": options.pause,
    }
    for flag in (flag for flag, value in for_one_run.items() if value):
        raise InvalidError("usage", f"{flag} is for a single run, and not for a server.")
    host = host.moved_to(invocation.cd) if invocation.cd else host
    refuse_unfit_workspace(host, settle(host, options))
    shut_out(host, options.add_dirs)
    from synapse.serve.mcp import Service
    from synapse.serve.tasks import Tasks

    loop, tasks = asyncio.new_event_loop(), Tasks(host, options, ephemeral=invocation.ephemeral)
    signalled: asyncio.Queue[int] = asyncio.Queue()

    async def wait_for_a_signal() -> None:
        await tasks.close(number := await signalled.get())
        raise Interrupted(number)

    signals.handle(lambda number: loop.call_soon_threadsafe(signalled.put_nowait, number))
    # The server is not cancelled, since it would wait for the thread that reads stdin.
    either = [
        loop.create_task(work) for work in (Service(host, tasks).serve(), wait_for_a_signal())
    ]
    done, _ = loop.run_until_complete(asyncio.wait(either, return_when="FIRST_COMPLETED"))
    done.pop().result()
