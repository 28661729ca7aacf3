"""Tasks from a caller who may narrow the authority that we were given, and never widen it."""

import asyncio
import signal
from contextlib import AbstractContextManager
from dataclasses import replace

from pydantic import Field

from synapse.agent.tool import Arguments, SystemText
from synapse.config.host import Host
from synapse.core.errors import Interrupted, InvalidError
from synapse.core.events import Emit
from synapse.core.messages import Json
from synapse.core.result import RunResult
from synapse.policy.rules import on_tool
from synapse.runtime import inspection, sessions
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.run import Run
from synapse.runtime.sessions import Session
from synapse.runtime.terms import lowest, settle
from synapse.store.session import new_session_id


class TaskRequest(Arguments):
    prompt: str = Field(min_length=1, description="The whole task: the agent sees nothing else.")
    session_id: str | None = Field(None, description="Go on in a session from an earlier result.")
    checks: list[SystemText] = Field([], description="Commands that must pass afterwards.")
    read_only: bool = Field(False, description="Change nothing.")
    dry_run: bool = Field(False, description="Work in a copy, which is then discarded.")
    output_schema: Json | None = Field(None, description="A JSON Schema for the answer.")
    max_turns: int | None = Field(None, ge=1)
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False, description="Seconds.")


class Tasks:
    """One at a time, since they share a workspace."""

    def __init__(self, host: Host, options: RunOptions, *, ephemeral: bool) -> None:
        self._host = host
        # The mode is fixed now, so that a later change of the config cannot raise it.
        self._options = replace(options, mode=settle(host, options).mode)
        self._ephemeral = ephemeral
        self._sessions: set[str] = set()
        self._turn = asyncio.Lock()
        self._run: Run | None = None
        self._is_closed = False

    async def run(self, request: TaskRequest, listener: Emit) -> RunResult:
        """A cancel interrupts the run, which still cleans up and is saved."""
        options = await self._narrowed(request)
        working = asyncio.create_task(self._carry_out(request, options, listener))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            working.cancel()  # Once. The SDK cancels this task again at each await.
            raise

    async def _carry_out(
        self, request: TaskRequest, options: RunOptions, listener: Emit
    ) -> RunResult:
        async def read_task(_: Emit) -> Task:
            return Task(request.prompt.strip())

        async with self._turn:
            with self._session(request.session_id) as session:
                self._run = run = Run(self._host, options, session, listener)
                executing = asyncio.create_task(run.execute(read_task))
                try:
                    return await asyncio.shield(executing)
                except asyncio.CancelledError:
                    run.interrupt(signal.SIGINT)
                    return await executing

    def _session(self, name: str | None) -> AbstractContextManager[Session]:
        if self._is_closed:
            raise Interrupted(signal.SIGINT)
        if self._ephemeral:
            return sessions.ephemeral(self._host)
        self._sessions.add(name := name or new_session_id())
        return sessions.opened(self._host, name)

    def refuse_if_denied(self, tool: str) -> None:
        if rule := on_tool(settle(self._host, self._options).rules.deny, tool):
            raise InvalidError("denied", f"The rule {rule} denies it.")

    async def close(self, signal_number: int = signal.SIGINT) -> None:
        """Return once no run is left."""
        self._is_closed = True
        if self._run:
            self._run.interrupt(signal_number)
        async with self._turn:
            return

    async def _narrowed(self, request: TaskRequest) -> RunOptions:
        if request.session_id is not None and request.session_id not in self._sessions:
            message = f"{request.session_id!r} is not a session that this server began."
            raise InvalidError("no_session", message)
        options = self._options
        for check in request.checks:
            # A check is a command, so the caller gets none that the agent could not run unasked.
            found = await inspection.explain(self._host, options, "shell", check or " ")
            if found["decision"] != "allow" or not check.strip():
                message = f"The check {check!r} is not a command that this server may run."
                raise InvalidError("denied", message)
        if request.output_schema is not None and options.output_schema is not None:
            raise InvalidError("usage", "This server was started with a schema of its own.")
        terms = settle(self._host, options)
        return replace(
            options,
            recorded_checks=request.checks,
            no_writes=options.no_writes or request.read_only,
            dry_run=options.dry_run or request.dry_run,
            output_schema=request.output_schema or options.output_schema,
            max_turns=lowest(terms.caps.turns, request.max_turns),
            timeout=lowest(terms.caps.seconds, request.timeout),
        )
