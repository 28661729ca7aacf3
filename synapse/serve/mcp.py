"""`mcp serve`: whole tasks and the memory, as the tools of a stdio MCP server."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import Field, ValidationError

from mcp import types
from synapse import __version__
from synapse.agent.tool import Arguments
from synapse.browser.request import has_browser_extra
from synapse.browser.task import TaskArguments
from synapse.config.process_env import ProcessEnv
from synapse.config.settings import problem_of
from synapse.core import events
from synapse.core.errors import InvalidError, explain
from synapse.core.messages import Json
from synapse.core.text import one_line
from synapse.memory.search import results
from synapse.memory.store import Memory
from synapse.serve.tasks import TaskRequest, Tasks
from synapse.workspace.location import find_root


class Search(Arguments):
    query: str = Field(description="Plain text.")
    limit: int = Field(10, ge=1, le=100)


_TOOLS = [
    types.Tool(
        name="run_task",
        description="Have the Synapse coding agent carry out a task in its workspace. The result's "
        "status is `completed` only if the agent finished and every check passed.",
        input_schema=TaskRequest.model_json_schema(),
    ),
    types.Tool(
        name="search_memory",
        description="Search the notes of the project and of the user. The best come first.",
        input_schema=Search.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
]
_BROWSER = types.Tool(
    name="browser_task",
    description="Have an agent reach a goal in a fresh browser, on the hosts that are allowed.",
    input_schema=TaskArguments.model_json_schema(),
)


class Service:
    def __init__(self, env: ProcessEnv, tasks: Tasks) -> None:
        self._env = env
        self._tasks = tasks

    async def serve(self) -> None:
        """Until stdin ends."""
        server = Server(
            "synapse", version=__version__, on_list_tools=self._list, on_call_tool=self._call
        )
        async with stdio_server() as (read, write):
            try:
                await server.run(read, write, server.create_initialization_options())
            finally:
                await self._tasks.close()

    async def _list(self, context: Any, parameters: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[*_TOOLS, _BROWSER] if has_browser_extra() else [*_TOOLS]
        )

    async def _call(self, context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = call.arguments or {}
        try:
            if call.name == "run_task":
                work = partial(self._run, TaskRequest.model_validate(arguments))
                document = await _with_progress(work, context.session)
            elif call.name == _BROWSER.name:
                work = partial(self._tasks.browse, TaskArguments.model_validate(arguments))
                document = await _with_progress(work, context.session)
            elif call.name == "search_memory":
                document = await asyncio.to_thread(self._search, Search.model_validate(arguments))
            else:
                raise InvalidError("usage", f"There is no tool {one_line(call.name)!r}.")
        except Exception as raised:
            error = explain(raised)
            if isinstance(raised, ValidationError):
                error = InvalidError("usage", problem_of(raised, "no such argument"))
            document = {"error": {"kind": error.kind, "message": error.message, "hint": error.hint}}
        text = json.dumps(document, ensure_ascii=False).encode(errors="replace").decode()
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)],
            structured_content=json.loads(text),
            is_error=bool(document.get("error")),
        )

    async def _run(self, request: TaskRequest, listener: events.Emit) -> Json:
        return (await self._tasks.run(request, listener)).to_json()

    def _search(self, search: Search) -> Json:
        self._tasks.refuse_if_denied("search_memory")
        warnings: list[str] = []
        notes = Memory(find_root(self._env.cwd), self._env.data_dir).notes(warnings.append)
        found = {"results": results(notes, search.query, search.limit), "warnings": warnings}
        return self._env.redactor()(found)


async def _with_progress(work: Callable[[events.Emit], Awaitable[Json]], session: Any) -> Json:
    steps: asyncio.Queue[str | None] = asyncio.Queue()

    def listen(event: events.Event) -> None:
        if step := _step(event):
            steps.put_nowait(one_line(step))

    async def report() -> None:
        for number in itertools.count(1):
            if (step := await steps.get()) is None:
                return
            await session.report_progress(number, None, step)

    reporting = asyncio.create_task(report())
    try:
        document = await work(listen)
        steps.put_nowait(None)
        await asyncio.wait([reporting])
    finally:
        reporting.cancel()
    return document


def _step(event: events.Event) -> str | None:
    match event:
        case events.RunStarted():
            return f"session {event.session_id}"
        case events.TurnStarted():
            return f"turn {event.turn}"
        case events.ToolStarted():
            return f"{event.tool} {event.summary}"
        case events.CheckStarted():
            return f"check {event.command}"
        case events.Retrying():
            return f"retry {event.attempt}: {event.reason}"
    return None
