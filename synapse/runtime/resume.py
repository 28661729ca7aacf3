"""How a run takes up its session: with a new prompt, or where the last one stopped."""

from collections.abc import Sequence
from dataclasses import replace

from synapse.agent.pipeline import interrupted, refused
from synapse.agent.steering import quoted
from synapse.core.errors import InvalidError
from synapse.core.events import Emit, ToolDenied
from synapse.core.frozen import Frozen
from synapse.core.messages import Pending, ToolCall, ToolResult, UserMessage
from synapse.core.text import shortened
from synapse.runtime.options import RunOptions, Task, Verdict
from synapse.session.records import RewindRecord, RunRecord
from synapse.session.state import SessionState
from synapse.store.audit import Recorder

_LONGEST_PROMPT = 4000
_RESUMED = "The session was resumed. Background processes and scratch files are gone."
_GO_ON = "Go on with the task. If it is done, give your whole answer."
_REWOUND = "The files have been rewound since your last turn, so your changes may be gone."
_DISCARDED = "Your last run was a dry run: its changes to the files were discarded."
_NOT_RUN = "Not run: it waited for a person, who has moved on."
_SAID_NO = "the user said no"


class ResumePlan(Frozen):
    """It is worked out before anything is written, so a resume that cannot start loses nothing."""

    prompt: str
    continued: tuple[int, RunRecord] | None
    """The prompt that is gone on with, and its position."""
    pending: Pending | None
    verdict: Verdict | None
    open_calls: Sequence[ToolCall]
    news: Sequence[str]

    @classmethod
    def of(cls, state: SessionState, task: Task, options: RunOptions) -> "ResumePlan":
        prompt, verdict = shortened(task.prompt.strip(), _LONGEST_PROMPT), options.verdict
        last, pending = state.current_prompt(), state.pending()
        _refuse_unfit(verdict, pending)
        if not (prompt or last):
            hint = 'Give the task: synapse exec "fix the build"'
            raise InvalidError("usage", "The prompt is empty.", hint=hint)
        # A job that is retried gives the same prompt again, and means the same work.
        is_unfinished = (ending := state.last_result()) is None or ending.status != "completed"
        was = last and (last[1].prompt, last[1].safeguards.dry_run)
        is_retry = is_unfinished and was == (prompt, options.dry_run)
        continued = last if verdict or not prompt or is_retry else None
        news = _news(state, goes_on=bool(continued)) if last else []
        return cls(prompt, continued, pending, verdict, state.open_calls(), news)

    @property
    def approved(self) -> Pending | None:
        return self.pending if self.verdict and self.verdict.kind == "approve" else None

    @property
    def waiting(self) -> Pending | None:
        """What was paused at, if this run goes back to it."""
        return self.pending if self.continued else None

    def approves(self, gate: Pending) -> bool:
        approved = self.approved
        return approved is not None and replace(approved, call_id="", arguments="") == gate

    def rejects(self, gate: str) -> bool:
        pending, is_no = self.pending, self.verdict and self.verdict.kind == "reject"
        is_here = pending and pending.kind == "gate" and not pending.agents
        return bool(is_no and is_here and pending and pending.summary.startswith(f"{gate}: "))

    def one_down(self, child: SessionState) -> "ResumePlan":
        """For the sub-agent that the pause came from, or came through."""
        assert self.pending is not None
        pending = replace(self.pending, agents=self.pending.agents[1:], via=self.pending.via[1:])
        return replace(
            self, prompt="", pending=pending, open_calls=child.open_calls(), news=[_RESUMED]
        )

    def settle_calls(
        self, output: str, audit: Recorder, emit: Emit
    ) -> tuple[list[ToolResult], Sequence[ToolCall]]:
        """Results for the open calls that must not run, and the calls that are still to be made.

        `output` is what the first had printed, if it was cut short.
        """
        calls, verdict = self.open_calls, self.verdict
        if not (self.pending and self.continued):
            texts = [
                _NOT_RUN if self.pending else interrupted(output if c is calls[0] else "")
                for c in calls
            ]
            return [
                ToolResult(c.id, c.name, t, True) for c, t in zip(calls, texts, strict=True)
            ], ()
        if verdict is None or self.pending.agents:
            return [], calls
        call = calls[0]
        audit("gate.answered", sync=True, tool=call.name, call_id=call.id, verdict=verdict.kind)
        if verdict.kind == "approve":
            return [], calls
        if verdict.kind == "answer":
            return [ToolResult(call.id, call.name, verdict.text)], calls[1:]
        emit(ToolDenied(call.id, call.name, _SAID_NO))
        return [ToolResult(call.id, call.name, refused(_SAID_NO), True)], calls[1:]

    def message(self, state: SessionState, situation: str, request: UserMessage) -> UserMessage:
        """The run's first. A prompt that was logged and never sent, because of a kill, is in it."""
        requests = [request] if self.prompt else []
        if self.continued and not self.prompt:
            position, run_record = self.continued
            since = (state.records[at] for at in state.active_positions() if at > position)
            if run_record.request and not any(isinstance(record, UserMessage) for record in since):
                requests = [run_record.request]
        parts = [situation, *self.news, *(each.text for each in requests)]
        return UserMessage("\n\n".join(filter(None, parts)), requests[0].images if requests else ())


def whole_task(state: SessionState, situation: str = "") -> UserMessage:
    """What a compaction must keep: the prompt at hand, among the others of the session."""
    earlier: list[str] = []
    prompt, request, later = "", UserMessage(""), list[str]()
    for run_record in state.active(RunRecord):
        if run_record.request:
            earlier += [prompt, *later]
            prompt, request, later = run_record.prompt, run_record.request, []
        elif run_record.prompt == prompt:
            request = run_record.renewed or request
        else:
            later.append(run_record.prompt)

    def others(prompts: list[str]) -> list[str]:
        return [quoted(text) for text in prompts if text not in ("", prompt)]

    parts = [situation, *others(earlier), request.text, *others(later)]
    return UserMessage("\n\n".join(filter(None, parts)), request.images)


def _news(state: SessionState, *, goes_on: bool) -> list[str]:
    run_record = state.active(RunRecord)[-1]
    since = state.records[
        max(at for at in state.active_positions() if state.records[at] is run_record) :
    ]
    was_rewound = any(isinstance(r, RewindRecord) and r.files and not r.conversation for r in since)
    return [
        _RESUMED,
        *([_REWOUND] if was_rewound else []),
        *([_GO_ON] if goes_on else [_DISCARDED] if run_record.safeguards.dry_run else []),
    ]


def _refuse_unfit(verdict: Verdict | None, pending: Pending | None) -> None:
    if verdict is None:
        return
    if pending is None:
        message = f"The session waits for nothing, so there is nothing to --{verdict.kind}."
        raise InvalidError("usage", message, hint="Resume it without that flag.")
    if verdict.kind not in ("reject", "answer" if pending.kind == "question" else "approve"):
        message = f"The session waits at {pending.tool}, which --{verdict.kind} does not fit."
        raise InvalidError("usage", message, hint=f"Give {flags_for(pending)}.")


def flags_for(pending: Pending) -> str:
    return "--answer TEXT or --reject" if pending.kind == "question" else "--approve or --reject"
