"""The finish condition for background commands that the model has not seen the end of."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from synapse.agent.jobs import Job, Jobs
from synapse.agent.rounds import RepairRounds
from synapse.core.errors import LimitReached, Unverified
from synapse.core.messages import Reply
from synapse.core.text import first_few, one_line

ANSWER_AGAIN = "When you are done, give your whole answer again, in the form that was asked for."
"""The end of each feedback, by which a recording finds the answers that were held back."""

_SILENT_SUCCESS = "[exit code 0]"
_WAIT_SECONDS = 120
_MAX_IDLE_ROUNDS = 3
_SHORT_ANSWER = 300

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_QUOTATION = re.compile(r'"[^"\n]*"')
_SENTENCE_END = re.compile(r'[.!?:;]\s|[\n"\u2014]')
_WAITS = re.compile(
    r"\b(?:i'll|i will|i shall|we'll|let me|let's|i need to|i'm going to|i am going to)"
    r" (?:\w+ ){0,2}(?:wait|keep waiting|check back|check again|check on)\b"
    r"|\b(?:i'm|i am|we're) (?:\w+ )?waiting\b"
    r"|\bi(?:'ll| will) .{0,60}\b(?:once|when|as soon as) .{0,60}"
    r"\b(?:finish|complet|ends|done|ready)"
    r"|^(?:still |now |just )?(?:waiting|awaiting|standing by)\b(?!.{0,200}\b(?:is|was|now)\b)"
    r"|\b(?:build|tests?|suite|install|installation) (?:is|are) still (?:running|in progress)"
)
_WAITS_FOR_OTHERS = re.compile(r"\b(?:for|on|awaiting) (?:\w+ )?(?:your?|connections|requests)\b")


def says_it_waits(answer: str) -> bool:
    """Return whether an answer in English says that the model is waiting for its work to end.

    Of a long answer, only the last sentence counts.
    """
    text = _CODE.sub("code", answer).strip().lower().replace("\u2019", "'")
    if not text.startswith("{"):  # In JSON, all the words are in quotation marks.
        text = _QUOTATION.sub("quotation", text)
    if len(text) > _SHORT_ANSWER:
        text = re.split(r"[.!?]\s|\n", text[-_SHORT_ANSWER:])[-1]
    clauses = (clause.strip(" *_(") for clause in _SENTENCE_END.split(text))
    return any(_WAITS.search(each) and not _WAITS_FOR_OTHERS.search(each) for each in clauses)


@dataclass
class UnfinishedCommands:
    """Holds an answer back if a command is running, or has ended without the model hearing of it.

    A running command may be a server, so it earns one reminder. After that, only an answer that
    says it is waiting is held back.
    """

    jobs: Jobs
    resume_shell: Callable[[], Awaitable[None]]
    last_turn_limit: Callable[[], LimitReached | None]
    warn: Callable[[str], None]
    _has_reminded: bool = False
    _idle_rounds: RepairRounds = field(default_factory=lambda: RepairRounds(_MAX_IDLE_ROUNDS))
    """One is used for each answer that waits, unless a command then ends."""

    async def __call__(self, reply: Reply) -> str | None:
        commands = [job for job in self.jobs.table.values() if not job.is_subagent]
        if not commands or reply.stop != "end" or not reply.text.strip():
            return None
        is_waiting = says_it_waits(reply.text)
        running = [job for job in commands if job.running]
        unheard = [job for job in commands if job.result and not job.is_delivered]
        if limit := self.last_turn_limit():
            if not is_waiting:
                self._warn_of_failures(unheard)
                return None
            if limit.kind != "timeout":  # Only that limit can leave room for another turn.
                raise limit
        if unheard and (is_waiting or not all(map(_is_silent_success, unheard))):
            return self._feedback(f"{_handles(unheard)} ended while you answered.", running)
        if running and not self._has_reminded:
            return self._feedback("", running)
        if is_waiting:
            return await self._wait(running)
        return None

    async def _wait(self, running: list[Job]) -> str:
        """Wait in the model's place. Raise `Unverified` if it has too often waited in vain."""
        await self.resume_shell()  # The shell may have been paused while checks ran.
        await self.jobs.wait(running, _WAIT_SECONDS)
        if ended := [job for job in running if job.result]:
            return f"{_handles(ended)} ended. {ANSWER_AGAIN}"
        if not self._idle_rounds.take():
            raise Unverified(
                "only_waiting",
                "The model keeps saying that it is waiting for a command, and gives no answer.",
                hint="Say in the task how long its commands take, or use another model.",
            )
        if not running:
            return f"No job is running, so there is nothing to wait for. {ANSWER_AGAIN}"
        return self._feedback(f"Nothing ended in {_WAIT_SECONDS} s.", running)

    def _feedback(self, news: str, running: list[Job]) -> str:
        parts = [news] if news else []
        if running:
            self._has_reminded = True
            parts.append(
                f"Still running: {_handles(running)}. Your answer kills your jobs."
                ' If you need the result of one, call job with action "wait" first.'
                " A server needs no waiting for."
            )
        return " ".join([*parts, ANSWER_AGAIN])

    def _warn_of_failures(self, unheard: list[Job]) -> None:
        for job in unheard:
            if job.status != "completed":
                command = one_line(job.record.summary)
                self.warn(f"The job `{command}` failed, and no turn was left to tell the model.")


def _is_silent_success(job: Job) -> bool:
    return job.result is not None and job.result.report == _SILENT_SUCCESS


def _handles(jobs: list[Job]) -> str:
    return first_few([job.handle for job in jobs])
