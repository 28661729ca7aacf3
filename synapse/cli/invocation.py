"""From the flags of `exec`, `resume` or `replay` to a run: which session, and where."""

import asyncio
import os
import resource
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from synapse.cli import output
from synapse.cli.approval import terminal_approver
from synapse.cli.common import refuse_together
from synapse.cli.driver import drive
from synapse.cli.isolation import isolate_imports
from synapse.cli.report import Report
from synapse.cli.task_input import TaskInput
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.runtime.options import ReadTask, RunOptions
from synapse.runtime.replay import ReplayModels
from synapse.session import sessions
from synapse.session.log import read_file
from synapse.session.records import RunRecord
from synapse.session.sessions import Session
from synapse.workspace.location import find_root

if TYPE_CHECKING:
    from synapse.runtime.preview import Preview


class Invocation(Frozen):
    options: RunOptions
    cd: Path | None
    files: list[Path]
    no_stdin: bool
    form: Literal["json", "jsonl"] | None
    copy: Path | None
    verbosity: int
    session_id: str | None
    ephemeral: bool

    def run(self, words: list[str], resume: str | None, *, use_stdin: bool) -> int:
        """`resume` is an id, a row of the list, or `last`."""
        refuse_together({"--no-stdin": self.no_stdin, "-": "-" in words})
        task = TaskInput(words, self.files, use_stdin=use_stdin and not self.no_stdin)
        env = self._env()
        with self.session(env, resume) as session:
            env = env if self.cd else sessions.in_session_directory(env, session)
            return self._drive(env, session, task.read)

    def replay(self, source: str) -> int:
        """`source` is a file, or else names a session."""
        env, options = self._env(), self.options
        if self.files or options.provider or options.model or options.effort:
            raise InvalidError(
                "usage",
                "A replay asks no model, so it takes no model and no input.",
                hint="Leave out --provider, --model, --effort and --file.",
            )
        is_file = "/" in source or source.endswith((".jsonl", ".json")) or Path(source).is_file()
        path = Path(source) if is_file else env.session_file(sessions.find(env, source))
        replay = ReplayModels(read_file(path), find_root(env.cwd))
        with self.session(env, None) as session:
            if session.state.records:
                raise InvalidError(
                    "usage", f"A replay needs a new session, and {session.log.id} exists."
                )
            return replace(self, options=replay.options(options))._drive(
                env, session, replay.task, replay
            )

    def preview(self, words: list[str]) -> "Preview":
        from synapse.runtime.preview import preview

        if self.session_id is not None:
            hint = "For what a session was sent: synapse session export ID --format json"
            raise InvalidError("usage", "This shows the start of a new session only.", hint=hint)
        env, task = self._env(), TaskInput(words, self.files, use_stdin=False)
        isolate_imports(env, self.options.add_dirs)
        return asyncio.run(preview(env, self.options, task.read, terminal_approver(env)))

    def for_many(self) -> ProcessEnv:
        """Ready this process for many runs."""
        isolate_imports(env := self._env(), self.options.add_dirs)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # Each run holds a dozen descriptors.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16_384)), hard))
        return env

    @property
    def could_chat(self) -> bool:
        """Whether a person is at the terminal, and no flag says that a script is."""
        is_scripted = self.form or self.copy or self.no_stdin or self.options.patch
        is_there = os.isatty(0) and os.isatty(1) and output.is_watched(ProcessEnv.current())
        return is_there and not (is_scripted or self.options.verdict)

    def _env(self) -> ProcessEnv:
        return ProcessEnv.current().moved_to(self.cd) if self.cd else ProcessEnv.current()

    def session(self, env: ProcessEnv, resume: str | None) -> AbstractContextManager[Session]:
        is_named, is_resumed = self.session_id is not None, resume is not None
        refuse_together(
            {"--ephemeral": self.ephemeral, "--session-id": is_named, "resuming": is_resumed}
        )
        if self.ephemeral:
            return sessions.ephemeral_session(env)
        return sessions.open_session(
            env, self.session_id if resume is None else sessions.find(env, resume)
        )

    def _drive(
        self, env: ProcessEnv, session: Session, task: ReadTask, replay: ReplayModels | None = None
    ) -> int:
        run_record, options = session.state.latest(RunRecord), self.options
        schemas = (
            options.output_schema,
            run_record.safeguards.output_schema if run_record else None,
        )
        report = Report(self.form or ("text" if schemas == (None, None) else "value"))
        if self.copy:
            report.copy_to(self.copy.absolute(), env, options.add_dirs)
        result = drive(env, options, session, task, report, verbosity=self.verbosity, replay=replay)
        return result.exit_code
