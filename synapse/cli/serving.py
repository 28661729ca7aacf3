"""Connects `mcp serve` and `serve` to this process's signals."""

import asyncio
from dataclasses import replace
from importlib.util import find_spec

from synapse.cli import output, signals
from synapse.cli.common import refuse_together
from synapse.cli.invocation import Invocation
from synapse.core.errors import Interrupted, InvalidError, needs_extra
from synapse.runtime.config import resolve_run_config


def serve_mcp(invocation: Invocation) -> None:
    options, env = invocation.options, invocation.for_many()
    resolve_run_config(env, options)
    from synapse.serve.mcp import McpService
    from synapse.serve.tasks import TaskRunner

    loop, tasks = asyncio.new_event_loop(), TaskRunner(env, options, ephemeral=invocation.ephemeral)
    signalled: asyncio.Queue[int] = asyncio.Queue()

    async def wait_for_a_signal() -> None:
        await tasks.close(number := await signalled.get())
        raise Interrupted(number)

    signals.handle(lambda number: loop.call_soon_threadsafe(signalled.put_nowait, number))
    # The server is not cancelled, since it would wait for the thread that reads stdin.
    either = [
        loop.create_task(work) for work in (McpService(env, tasks).serve(), wait_for_a_signal())
    ]
    done, _ = loop.run_until_complete(asyncio.wait(either, return_when="FIRST_COMPLETED"))
    done.pop().result()


def serve_gateway(invocation: Invocation, port: int, origins: list[str], jobs: int) -> None:
    if not all(map(find_spec, ("starlette", "uvicorn", "websockets"))):
        raise needs_extra("serve", "The gateway")
    options, env = invocation.options, invocation.for_many()
    refuse_together({"--ephemeral": invocation.ephemeral, "the gateway": True})
    if options.rollback and jobs > 1:
        message = "A rollback would also undo what other sessions did meanwhile."
        raise InvalidError("usage", message, hint="Add --jobs 1.")
    config = resolve_run_config(env, options)
    from synapse.serve import web
    from synapse.serve.gateway import Gateway
    from synapse.serve.journal import Journal

    loop, signalled = asyncio.new_event_loop(), asyncio.Queue[int]()
    signals.handle(lambda number: loop.call_soon_threadsafe(signalled.put_nowait, number))
    with Journal.open(env, config.root) as journal, web.listen(port) as listener:
        token, token_file = web.load_token(env)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        where = {"url": f"ws://{address}/rpc", "health": f"http://{address}/health"}
        facts = where | {"token_file": token_file and str(token_file), "mode": config.mode}
        output.show(facts, invocation.form == "json", output.fields_text(facts))
        # The mode is fixed now, so that a later change of the config cannot raise it.
        gateway = Gateway(env, replace(options, mode=config.mode), journal, jobs)
        door = web.GatewayApp(gateway, token, origins)
        loop.run_until_complete(door.serve(listener, signalled.get))
