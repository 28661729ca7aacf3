"""One task reads lines, and another works them off. So whatever is typed meanwhile is queued."""

import asyncio
import signal
from contextlib import ExitStack, suppress
from dataclasses import replace

from synapse.agent.authority import Answer
from synapse.cli import signals
from synapse.cli.approval import ANSWERS, PROMPT, describe
from synapse.cli.chat import commands
from synapse.cli.chat.commands import State
from synapse.cli.chat.screen import Screen
from synapse.cli.invocation import Invocation
from synapse.cli.task_input import TaskInput
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import SynapseError, explain
from synapse.core.messages import Pending
from synapse.runtime.config import resolve_run_config
from synapse.runtime.options import Verdict
from synapse.runtime.run import Run
from synapse.session import sessions


def chat(env: ProcessEnv, invocation: Invocation, first: str, resume: str | None) -> int:
    with ExitStack() as stack:
        session = stack.enter_context(invocation.session(env, resume))
        env = env if invocation.cd else sessions.in_session_directory(env, session)
        resolve_run_config(env, invocation.options)
        screen = Screen(env, commands.COMMANDS, invocation.verbosity, keep=not invocation.ephemeral)
        state = State(env, invocation.options, session, screen, stack)
        loop, chat_loop = asyncio.new_event_loop(), ChatLoop(state, invocation)
        signals.handle(lambda number: loop.call_soon_threadsafe(chat_loop.end, number))
        return loop.run_until_complete(chat_loop.hold(first))


class ChatLoop:
    def __init__(self, state: State, invocation: Invocation) -> None:
        self._state = state
        self._screen = state.screen
        self._files = invocation.files
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._busy: asyncio.Task[None] | None = None
        self._run: Run | None = None
        self._question: asyncio.Future[Answer] | None = None
        self._reading: asyncio.Task[None] | None = None
        self._exit_code = 0

    async def hold(self, first: str) -> int:
        self._screen.line("Type a task, or /help. Ctrl-C stops a turn, and Ctrl-D leaves.", "dim")
        self._show_what_waits()
        if first:
            self._queue.put_nowait(first)
        working = asyncio.create_task(self._work())
        self._reading = asyncio.create_task(self._read())
        with suppress(EOFError, asyncio.CancelledError):
            await self._reading
        self._stop()
        await asyncio.gather(*filter(None, [self._busy]), return_exceptions=True)
        working.cancel()
        if self._state.session.log.path and self._state.session.state.records:
            self._screen.line(f"To go on: synapse resume {self._state.session.log.id}", "dim")
        await self._screen.flushed()
        return self._exit_code

    def end(self, signal_number: int) -> None:
        self._exit_code = 128 + signal_number
        if self._reading:
            self._reading.cancel()

    async def _read(self) -> None:
        while (line := await self._screen.read()) is None or line.strip() not in ("/exit", "/quit"):
            question = self._question
            if line is None:
                self._stop()
            elif question and not question.done() and (word := line.strip().lower()) in ANSWERS:
                question.set_result(ANSWERS[word])
            elif line.strip():
                self._queue.put_nowait(line.strip())
                if self._busy:
                    self._screen.line("Queued.", "dim")

    def _stop(self) -> None:
        """What was queued counted on this turn. It is still in the history."""
        while not self._queue.empty():
            self._queue.get_nowait()
        if self._run:
            self._run.interrupt(signal.SIGINT)
        elif self._busy:
            self._busy.cancel()

    async def _work(self) -> None:
        while True:
            self._busy = asyncio.create_task(self._take(await self._queue.get()))
            self._screen.ask("(working) > ")
            await asyncio.wait([self._busy])
            self._busy = None
            self._screen.ask("> ")

    async def _take(self, line: str) -> None:
        pending = self._state.session.state.pending()
        verdicts = {"/approve": Verdict("approve"), "/reject": Verdict("reject"), "/continue": None}
        try:
            if (word := line.split()[0]) in verdicts:
                await self._turn(line.removeprefix(word).strip(), verdicts[word])
            elif line == "-":  # To `exec` that means stdin.
                return
            elif commands.is_one(line):
                await commands.obey(self._state, line)
            elif pending and pending.kind == "question":
                await self._turn("", Verdict("answer", line))
            else:
                await self._turn(line, None)
        except Exception as error:
            self._complain(explain(error))

    async def _turn(self, prompt: str, verdict: Verdict | None) -> None:
        state, screen = self._state, self._screen
        files, self._files = self._files, []
        options = replace(state.options, verdict=verdict)
        self._run = run = Run(state.env, options, state.session, screen.show, self._approve)
        try:
            result = await run.execute(TaskInput([prompt], files, use_stdin=False).read)
        finally:
            self._run = None
        screen.answer(result.answer)
        screen.finish(result)
        if result.pending:
            self._show_what_waits()
        elif run.error:
            self._complain(run.error)

    async def _approve(self, question: Pending) -> Answer:
        self._screen.line(describe(question), "yellow")
        await self._screen.flushed()  # Nothing is approved before it has been seen.
        self._question = asyncio.get_running_loop().create_future()
        self._screen.ask(PROMPT)
        try:
            return await self._question
        finally:
            self._screen.ask("(working) > ")

    def _show_what_waits(self) -> None:
        if pending := self._state.session.state.pending():
            advice = "Type your answer." if pending.kind == "question" else "/approve or /reject?"
            self._screen.line(f"{describe(pending)}\n{advice}", "yellow")

    def _complain(self, error: SynapseError) -> None:
        self._screen.line(" ".join(filter(None, (error.message, error.hint))), "red")
