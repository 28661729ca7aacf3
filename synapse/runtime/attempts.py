"""`--attempts` and `--escalate`: several runs of one task, of which the first verified one counts.

Each attempt is a `Run` in a session and a private copy of its own. It applies its own work.
"""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from itertools import pairwise

from synapse.agent.authority import Approver
from synapse.agent.limits import Limits
from synapse.config import providers
from synapse.config.process_env import ProcessEnv
from synapse.core.clock import Stopwatch
from synapse.core.errors import Interrupted, LimitReached, SynapseError, to_synapse_error
from synapse.core.events import Emit, Progressed
from synapse.core.messages import Usage
from synapse.core.result import Attempt, RunResult
from synapse.runtime import safeguards
from synapse.runtime.config import RunConfig, resolve_run_config
from synapse.runtime.live_models import with_profile_model
from synapse.runtime.options import Attachment, ReadTask, RunOptions, Task
from synapse.runtime.prompt import pinned_task
from synapse.runtime.resume import last_run
from synapse.runtime.run import Run
from synapse.session import sessions
from synapse.session.sessions import Session

_SHARED_LIMITS = ("max_tokens", "max_cost", "timeout")
"""The limits that cover all attempts together. Each attempt has its own turns."""


class Attempts:
    """Runs attempts in turn. It has the interface of a `Run`."""

    def __init__(
        self,
        env: ProcessEnv,
        options: RunOptions,
        session: Session,
        listener: Emit,
        approver: Approver | None = None,
    ) -> None:
        """Create the attempts. The first one runs in `session`."""
        self.error: SynapseError | None = None
        """The error that decided the exit code, once the last attempt has ended."""
        self._env = env
        self._options = replace(options, is_attempt=True)
        self._session = session
        self._is_resumed = bool(session.state.records)
        self._listener = listener
        self._approver = approver
        self._count = options.attempts or 1 + len(options.escalate)
        self._results: list[RunResult] = []
        self._stopwatch = Stopwatch()
        self._task: Task | None = None
        self._steering: list[str] = []
        self._signal: int | None = None
        self._run = Run(env, self._options, session, listener, approver)

    async def execute(self, read_task: ReadTask) -> RunResult:
        """Try until an attempt is verified or none is left, and return the combined result."""
        self._stopwatch = Stopwatch()
        try:
            options = safeguards.with_session_safeguards(self._options, self._session.state)
            config = resolve_run_config(self._env, options)
            models = _model_of_each_attempt(self._env, config, self._count)
        except Exception as error:
            self.error = to_synapse_error(error)
            return self._env.redactor()(RunResult(verified=False).failed(self.error))

        async def read_once(emit: Emit) -> Task:
            self._task = await read_task(emit)
            return self._task

        await self._execute_current(read_once)
        for previous, model in pairwise(models):
            if not self._is_worth_retrying(changes_model=model != previous):
                break
            try:
                await self._retry(model, config.limits)
            except Exception as error:
                self.error = to_synapse_error(error)
                break
        if isinstance(self.error, LimitReached) and self.error.kind in _SHARED_LIMITS:
            self._name_whole_limit(config.limits, self.error.kind)
        return self._combined_result()

    def interrupt(self, signal_number: int) -> None:
        """Stop the current attempt, and start no other."""
        self._signal = signal_number
        self._run.interrupt(signal_number)

    def steer(self, text: str) -> bool:
        """Send a message to the current attempt and to each later one."""
        is_taken = self._run.steer(text)
        if is_taken:
            self._steering.append(text)
        return is_taken

    async def _execute_current(self, read_task: ReadTask) -> None:
        self._listener(Progressed(f"attempt {len(self._results) + 1} of {self._count}"))
        self._results.append(await self._run.execute(read_task))
        self.error = self._run.error

    def _is_worth_retrying(self, *, changes_model: bool) -> bool:
        """Say whether another attempt could end differently than the last one."""
        error = self.error
        if error is None or not self._session.state.current_prompt():
            return False
        if error.status == "limit":
            return error.kind not in _SHARED_LIMITS
        if error.status in ("error", "unavailable"):
            return changes_model and error.kind != "apply_failed"
        return error.status == "unverified" or error.kind == "gave_up"

    async def _retry(self, model: tuple[str | None, str | None], limits: Limits) -> None:
        """Run one more attempt, in a new session."""
        if self._signal:
            raise Interrupted(self._signal)
        state = self._session.state
        options = safeguards.with_session_safeguards(self._options, state)
        options = safeguards.with_prompt_safeguards(options, last_run(state).safeguards)
        provider, model_name = model
        options = replace(
            self._with_remaining(options, limits),
            provider=provider,
            model=model_name,
            response=None,
            first_attempt=self._session,
        )
        with ExitStack() as stack:
            session = stack.enter_context(self._new_session())
            session = replace(session, makes_room=self._session.makes_room)
            self._run = Run(self._env, options, session, self._listener, self._approver)
            for text in self._steering:
                self._run.steer(text)
            await self._execute_current(self._whole_task().read)

    def _new_session(self) -> AbstractContextManager[Session]:
        if self._session.log.path is None:
            return sessions.ephemeral_session(self._env)
        return sessions.open_session(self._env)

    def _whole_task(self) -> Task:
        """Return the task for a new conversation. After a resume, it is all that the user said."""
        if self._task and not self._is_resumed:
            return self._task
        message = pinned_task(self._session.state)
        return Task(message.text, [Attachment("image", image) for image in message.images])

    def _with_remaining(self, options: RunOptions, limits: Limits) -> RunOptions:
        """Return `options` with what is left of each shared limit. Raise if nothing is."""
        usage = self._usage()
        amounts = {
            "max_tokens": (limits.tokens, usage.input_tokens + usage.output_tokens),
            "max_cost": (limits.cost, usage.cost_usd or 0),
            "timeout": (limits.seconds, self._stopwatch.ms / 1000),
        }
        for kind, (limit, used) in amounts.items():
            if limit and used >= limit:
                raise limits.reached(kind)
            if limit:
                options = replace(options, **{kind: limit - used})  # type: ignore[arg-type]
        return options

    def _name_whole_limit(self, limits: Limits, kind: str) -> None:
        """Report the limit that the user gave, and not the part that the last attempt had."""
        if len(self._results) > 1 and kind in limits.describe():
            self.error = limits.reached(kind)

    def _usage(self) -> Usage:
        used = [result.usage for result in self._results if result.turns]
        return sum(used[1:], used[0]) if used else self._results[-1].usage

    def _combined_result(self) -> RunResult:
        results = self._results
        attempts = [Attempt(result.status, result.model, result.session_id) for result in results]
        combined = replace(
            results[-1],
            attempts=tuple(attempts),
            usage=self._usage(),
            turns=sum(result.turns for result in results),
            duration_ms=self._stopwatch.ms,
        )
        if self.error is not None and self.error is not self._run.error:
            return combined.failed(self.error)
        return combined


def _model_of_each_attempt(
    env: ProcessEnv, config: RunConfig, count: int
) -> list[tuple[str | None, str | None]]:
    """Return each attempt's provider and model. Raise now for one that could not be used later."""
    options = config.options
    models = [(options.provider, options.model)]
    for text in options.escalate[: count - 1]:
        provider, model = providers.split_fallback(text, "", config.settings)
        escalated = replace(options, provider=provider or options.provider, model=model)
        chosen = with_profile_model(replace(config, options=escalated))
        providers.resolve(env, config.settings, chosen.provider, chosen.model)
        models.append((escalated.provider, model))
    return models + models[-1:] * (count - len(models))
