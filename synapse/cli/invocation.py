"""From the flags of `exec`, `resume` or `replay` to a run: which session, and where."""

import asyncio
import os
import resource
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from synapse.cli import output
from synapse.cli.approval import terminal_approver
from synapse.cli.common import refuse_together
from synapse.cli.driver import drive
from synapse.cli.report import Report
from synapse.cli.task_input import TaskInput
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError, needs_extra
from synapse.core.frozen import Frozen
from synapse.runtime.options import ReadTask, RunOptions
from synapse.runtime.replay import ReplayModels
from synapse.session import sessions
from synapse.session.log import read_file
from synapse.session.records import RunRecord
from synapse.session.sessions import Session
from synapse.workspace.location import find_root, isolate_imports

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
        host = self._host()
        with self.session(host, resume) as session:
            host = host if self.cd else sessions.in_session_directory(host, session)
            return self._drive(host, session, task.read)

    def replay(self, source: str) -> int:
        """`source` is a file, or else names a session."""
        host, options = self._host(), self.options
        if self.files or options.provider or options.model or options.effort:
            raise InvalidError(
                "usage",
                "A replay asks no model, so it takes no model and no input.",
                hint="Leave out --provider, --model, --effort and --file.",
            )
        is_file = "/" in source or source.endswith((".jsonl", ".json")) or Path(source).is_file()
        path = Path(source) if is_file else host.session_file(sessions.find(host, source))
        replay = ReplayModels(read_file(path), find_root(host.cwd))
        with self.session(host, None) as session:
            if session.past.records:
                raise InvalidError(
                    "usage", f"A replay needs a new session, and {session.log.id} exists."
                )
            return replace(self, options=replay.options(options))._drive(
                host, session, replay.task, replay
            )

    def preview(self, words: list[str]) -> "Preview":
        from synapse.runtime.preview import preview

        if self.session_id is not None:
            hint = "For what a session was sent: synapse session export ID --format json"
            raise InvalidError("usage", "This shows the start of a new session only.", hint=hint)
        host, task = self._host(), TaskInput(words, self.files, use_stdin=False)
        isolate_imports(host, self.options.add_dirs)
        return asyncio.run(preview(host, self.options, task.read, terminal_approver(host)))

    def for_many(self) -> ProcessEnv:
        """Ready this process for many runs."""
        isolate_imports(host := self._host(), self.options.add_dirs)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # Each run holds a dozen descriptors.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16_384)), hard))
        return host

    def chat(self, words: list[str], resume: str | None) -> int:
        if not (os.isatty(0) and os.isatty(1)):
            hint = "In a script, use `synapse exec`, or `synapse chat --pipe`."
            raise InvalidError("usage", "A conversation needs a terminal.", hint=hint)
        if find_spec("prompt_toolkit") is None:
            raise needs_extra("chat", "A conversation")
        host = self.for_many()
        from synapse.cli.chat.loop import chat

        return chat(host, self, " ".join(words), resume)

    @property
    def could_chat(self) -> bool:
        """Whether a person is at the terminal, and no flag says that a script is."""
        is_scripted = self.form or self.copy or self.no_stdin or self.options.patch
        is_there = os.isatty(0) and os.isatty(1) and output.is_watched(ProcessEnv.current())
        return is_there and not (is_scripted or self.options.verdict)

    def _host(self) -> ProcessEnv:
        return ProcessEnv.current().moved_to(self.cd) if self.cd else ProcessEnv.current()

    def session(self, host: ProcessEnv, resume: str | None) -> AbstractContextManager[Session]:
        is_named, is_resumed = self.session_id is not None, resume is not None
        refuse_together(
            {"--ephemeral": self.ephemeral, "--session-id": is_named, "resuming": is_resumed}
        )
        if self.ephemeral:
            return sessions.ephemeral_session(host)
        return sessions.open_session(
            host, self.session_id if resume is None else sessions.find(host, resume)
        )

    def _drive(
        self, host: ProcessEnv, session: Session, task: ReadTask, replay: ReplayModels | None = None
    ) -> int:
        began, options = session.past.latest(RunRecord), self.options
        schemas = (options.output_schema, began.safeguards.output_schema if began else None)
        report = Report(self.form or ("text" if schemas == (None, None) else "value"))
        if self.copy:
            report.copy_to(self.copy.absolute(), host, options.add_dirs)
        result = drive(
            host, options, session, task, report, verbosity=self.verbosity, replay=replay
        )
        return result.exit_code
