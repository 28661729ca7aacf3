"""Tasks from a caller who may narrow the authority that we were given, and never widen it."""

import asyncio
import signal
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from typing import Any

from pydantic import Field

from synapse.browser.request import BrowseRequest, BrowseResult
from synapse.browser.task import TaskArguments
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import Interrupted, InvalidError
from synapse.core.events import Emit
from synapse.core.messages import Json
from synapse.core.result import RunResult
from synapse.policy.decisions import Effects
from synapse.policy.rules import on_tool
from synapse.runtime.config import lowest, resolve_config
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.overrides import TaskOverrides, apply_overrides
from synapse.runtime.run import Run
from synapse.session import sessions
from synapse.session.log import new_session_id
from synapse.session.sessions import Session


class TaskSpec(TaskOverrides):
    prompt: str = Field(min_length=1, description="The whole task: the agent sees nothing else.")
    dry_run: bool = Field(False, description="Work in a copy, which is then discarded.")

    def under(self, env: ProcessEnv, options: RunOptions) -> RunOptions:
        given = apply_overrides(env, options, self)
        return replace(given, dry_run=given.dry_run or self.dry_run)


class TaskRequest(TaskSpec):
    session_id: str | None = Field(None, description="Go on in a session from an earlier result.")


class Tasks:
    """One at a time, since they share a workspace."""

    def __init__(self, env: ProcessEnv, options: RunOptions, *, ephemeral: bool) -> None:
        self._env = env
        # The mode is fixed now, so that a later change of the config cannot raise it.
        self._options = replace(options, mode=resolve_config(env, options).mode)
        self._ephemeral = ephemeral
        self._sessions: set[str] = set()
        self._turn = asyncio.Lock()
        self._run: Run | None = None
        self._is_closed = False

    async def run(self, request: TaskRequest, listener: Emit) -> RunResult:
        """A cancel interrupts the run, which still cleans up and is saved."""
        if request.session_id is not None and request.session_id not in self._sessions:
            message = f"{request.session_id!r} is not a session that this server began."
            raise InvalidError("no_session", message)
        return await self._shielded(request, request.under(self._env, self._options), listener)

    async def browse(self, asked: TaskArguments, listener: Emit) -> Json:
        """Unlike `browse`, it allows no host of its own accord."""
        request, config = (
            BrowseRequest(asked.url, asked.max_steps),
            resolve_config(self._env, self._options),
        )
        decision = config.policy(self._env).decide("browser_task", Effects(url=request.target))
        if decision.verdict == "deny" or (decision.verdict == "ask" and decision.rule):
            raise InvalidError("denied", f"{decision.reason}.")
        turns = lowest(config.limits.turns, request.max_turns)
        conditions: dict[str, Any] = {
            "output_schema": None,
            "require_changes": False,
            "review": False,
        }
        options = replace(self._options, browse=request, max_turns=turns, **conditions)
        result = await self._shielded(
            TaskRequest.model_validate({"prompt": asked.goal}), options, listener
        )
        document = asdict(BrowseResult.of(result, request.progress)) | {
            "error": result.to_json()["error"]
        }
        return self._env.redactor()(document)

    async def _shielded(
        self, request: TaskRequest, options: RunOptions, listener: Emit
    ) -> RunResult:
        working = asyncio.create_task(self._carry_out(request, options, listener))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            working.cancel()  # Once. The SDK cancels this task again at each await.
            raise

    async def _carry_out(
        self, request: TaskRequest, options: RunOptions, listener: Emit
    ) -> RunResult:
        async with self._turn:
            with self._session(request.session_id) as session:
                self._run = run = Run(self._env, options, session, listener)
                executing = asyncio.create_task(run.execute(Task(request.prompt.strip()).read))
                try:
                    return await asyncio.shield(executing)
                except asyncio.CancelledError:
                    run.interrupt(signal.SIGINT)
                    return await executing

    def _session(self, name: str | None) -> AbstractContextManager[Session]:
        if self._is_closed:
            raise Interrupted(signal.SIGINT)
        if self._ephemeral:
            return sessions.ephemeral_session(self._env)
        self._sessions.add(name := name or new_session_id())
        return sessions.open_session(self._env, name)

    def refuse_if_denied(self, tool: str) -> None:
        if rule := on_tool(resolve_config(self._env, self._options).rules.deny, tool):
            raise InvalidError("denied", f"The rule {rule} denies it.")

    async def close(self, signal_number: int = signal.SIGINT) -> None:
        """Return once no run is left."""
        self._is_closed = True
        if self._run:
            self._run.interrupt(signal_number)
        async with self._turn:
            return
