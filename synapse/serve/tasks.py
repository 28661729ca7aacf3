"""Tasks sent by a client, which may narrow the server's permissions but never widen them."""

import asyncio
import signal
from contextlib import AbstractContextManager
from dataclasses import asdict, replace

from pydantic import Field

from synapse.browser.request import BrowseRequest, BrowseResult
from synapse.browser.task import TaskArguments
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import Interrupted, InvalidError
from synapse.core.events import Emit
from synapse.core.messages import Json
from synapse.core.result import RunResult
from synapse.policy.decisions import Effects
from synapse.policy.rules import match_tool
from synapse.runtime.config import lowest, resolve_config
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.overrides import TaskOverrides, apply_overrides
from synapse.runtime.start import Runnable, new_run
from synapse.session import sessions
from synapse.session.log import new_session_id
from synapse.session.sessions import Session


class TaskSpec(TaskOverrides):
    """A task as a client of either server describes it."""

    prompt: str = Field(min_length=1, description="The whole task: the agent sees nothing else.")
    dry_run: bool = Field(False, description="Work in a copy, which is then discarded.")

    def run_options(self, env: ProcessEnv, server_options: RunOptions) -> RunOptions:
        """Return the server's options, narrowed by this task. Raise if it asks for more."""
        self._require_no_weaker_proof(env, server_options)
        options = apply_overrides(env, server_options, self)
        return replace(options, dry_run=options.dry_run or self.dry_run)

    def _require_no_weaker_proof(self, env: ProcessEnv, server_options: RunOptions) -> None:
        """Refuse the fields that only the user may set, which a batch's file therefore can."""
        has_own_setup = self.setup and self.setup != list(server_options.setup)
        if not has_own_setup and set(self.may_edit) <= set(server_options.may_edit):
            return
        config = resolve_config(env, server_options)
        if server_options.asks_for_strict or config.settings.strict or config.project.strict:
            message = "This server is strict, so a task cannot have its own setup or may_edit."
            raise InvalidError("denied", message, hint="Give the server --setup or --may-edit.")


class TaskRequest(TaskSpec):
    """The arguments of the MCP tool `run_task`."""

    session_id: str | None = Field(None, description="Go on in a session from an earlier result.")


class TaskRunner:
    """Runs the MCP server's tasks, one at a time, since they share a workspace."""

    def __init__(self, env: ProcessEnv, options: RunOptions, *, ephemeral: bool) -> None:
        self._env = env
        # The mode is fixed now, so that a later change of the config cannot raise it.
        self._options = replace(options, mode=resolve_config(env, options).mode)
        self._ephemeral = ephemeral
        self._session_ids: set[str] = set()
        """The sessions that this server started. A client may continue no others."""
        self._lock = asyncio.Lock()
        self._current_run: Runnable | None = None
        self._is_closed = False

    async def run(self, request: TaskRequest, listener: Emit) -> RunResult:
        """Run a task. A cancellation interrupts the run, which still cleans up and is saved."""
        if request.session_id is not None and request.session_id not in self._session_ids:
            message = f"{request.session_id!r} is not a session that this server began."
            raise InvalidError("no_session", message)
        options = request.run_options(self._env, self._options)
        result = await self._run_shielded(request, options, listener)
        if not self._ephemeral:
            self._session_ids.update(each.session_id for each in result.attempts if each.session_id)
        return result

    async def browse(self, arguments: TaskArguments, listener: Emit) -> Json:
        """Run a browser task. Unlike `synapse browse`, this does not allow the URL's host."""
        browse_request = BrowseRequest(arguments.url, arguments.max_steps)
        config = resolve_config(self._env, self._options)
        policy = config.policy(self._env)
        decision = policy.decide("browser_task", Effects(url=browse_request.start_url))
        if decision.verdict == "deny" or (decision.verdict == "ask" and decision.rule):
            raise InvalidError("denied", f"{decision.reason}.")
        options = replace(
            self._options,
            browse=browse_request,
            max_turns=lowest(config.limits.turns, browse_request.max_turns),
            output_schema=None,
            require_changes=False,
            review=False,
            attempts=None,
            escalate=(),
            hidden_checks=(),
            hidden_files=None,
        )
        request = TaskRequest.model_validate({"prompt": arguments.goal})
        result = await self._run_shielded(request, options, listener)
        document = asdict(BrowseResult.from_run(result, browse_request.progress))
        document["error"] = result.to_json()["error"]
        redact = self._env.redactor()
        return redact(document)

    def refuse_if_denied(self, tool: str) -> None:
        """Raise `InvalidError` if a deny rule covers the tool."""
        config = resolve_config(self._env, self._options)
        if rule := match_tool(config.rules.deny, tool):
            raise InvalidError("denied", f"The rule {rule} denies it.")

    async def close(self, signal_number: int = signal.SIGINT) -> None:
        """Interrupt the current run, refuse any others, and wait until none is left."""
        self._is_closed = True
        if self._current_run:
            self._current_run.interrupt(signal_number)
        async with self._lock:
            return

    async def _run_shielded(
        self, request: TaskRequest, options: RunOptions, listener: Emit
    ) -> RunResult:
        """Run a task, and pass a cancellation on to it only once.

        The MCP SDK cancels the caller again at each await, which would abort the run's clean-up.
        """
        running = asyncio.create_task(self._run_exclusively(request, options, listener))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            running.cancel()
            raise

    async def _run_exclusively(
        self, request: TaskRequest, options: RunOptions, listener: Emit
    ) -> RunResult:
        async with self._lock:
            with self._open_session(request.session_id) as session:
                run = new_run(self._env, options, session, listener)
                self._current_run = run
                task = Task(request.prompt.strip())
                executing = asyncio.create_task(run.execute(task.read))
                try:
                    return await asyncio.shield(executing)
                except asyncio.CancelledError:
                    run.interrupt(signal.SIGINT)
                    return await executing

    def _open_session(self, session_id: str | None) -> AbstractContextManager[Session]:
        if self._is_closed:
            raise Interrupted(signal.SIGINT)
        if self._ephemeral:
            return sessions.ephemeral_session(self._env)
        session_id = session_id or new_session_id()
        self._session_ids.add(session_id)
        return sessions.open_session(self._env, session_id)
