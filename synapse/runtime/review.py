"""`--review`: a run ends well only once a fresh agent has read its changes as they now are."""

import hashlib
import json
from dataclasses import dataclass

from synapse.agent.conversation import Conversation
from synapse.checkpoints import history
from synapse.core.errors import Blocked, Unverified
from synapse.core.events import Warned
from synapse.core.messages import Reply
from synapse.core.result import RunResult
from synapse.core.tags import plain
from synapse.core.text import one_line
from synapse.delegation.findings import listing, unverified
from synapse.delegation.profile import Profile
from synapse.policy.decisions import Effects
from synapse.runtime.context import AgentContext
from synapse.runtime.options import Attachment, Task
from synapse.runtime.resume import whole_task
from synapse.runtime.subagents import Subagent, Subagents
from synapse.session.records import ReviewRecord, RunRecord
from synapse.store.checkpoint_store import Edits, compose
from synapse.workspace.diff import diff_of_edit
from synapse.workspace.files import path_of

_TASK = "Review the attached work. The workspace holds its result."


@dataclass
class Review:
    seat: AgentContext
    team: Subagents
    profile: Profile
    conversation: Conversation
    rounds: int
    """How many times findings are sent back for repair."""

    async def __call__(self, reply: Reply) -> str | None:
        log, workshop = self.seat.log, self.seat.commons.workshop
        await workshop.hold_still()
        task = f"{whole_task(log.state).text}\n\n{self.seat.commons.steering.pinned_text()}".strip()
        edits = await self._unreviewed()
        state = [log.redact(task), [(name, edit.files) for name, edit in edits.items()]]
        reviewed = ReviewRecord(hashlib.sha256(json.dumps(state).encode()).hexdigest())
        if reviewed in log.state.since_prompt():
            return None
        report = await self._ask(self._attachments(task, edits))
        log.write(reviewed)
        if await self._unreviewed() != edits:
            message = "Files changed while they were being reviewed."
            raise Unverified("review_unfinished", message, hint="A job on the host may write them.")
        if not (unsettled := self.seat.commons.findings.unsettled()):
            return None
        if self.rounds == 0:
            raise unverified(unsettled)
        self.rounds -= 1
        return f"{report}\nRepair what the reviewer found, settle each finding, and answer again."

    async def _unreviewed(self) -> Edits:
        """This prompt's edits, after those of earlier ones that never passed their review."""
        workshop, state = self.seat.commons.workshop, self.seat.log.state
        tracker, prompt, start = workshop.tracker, state.current_prompt(), None
        for at in state.active_positions():
            if isinstance(record := state.records[at], RunRecord) and record.safeguards.review:
                start = start or at
            elif (
                isinstance(record, RunResult)
                and record.status == "completed"
                and not record.dry_run
            ):
                start = None
        earlier = [tracker.earlier]
        if start and prompt and start < prompt[0]:
            steps, _ = history.steps(workshop.session, start)
            earlier = [*steps, *earlier] if workshop.workspace.copy else steps
        edits, _ = compose([*earlier, await tracker.edits(keep=True)])
        return {name: edit for name, edit in sorted(edits.items()) if edit.kind}

    async def _ask(self, attachments: list[Attachment]) -> str:
        """A review that did not come to its end has passed nothing."""
        jobs, child = (
            self.seat.jobs,
            Subagent(self.team, self.profile, Task(_TASK, attachments), ""),
        )

        def named(handle: str) -> Subagent:
            child.handle, child.is_review = handle, True
            return child

        await jobs.wait([job := jobs.start(self.profile.name, _TASK, named)])
        report = jobs.deliver(job)
        assert job.result is not None
        if job.result.status == "completed":
            return report
        if child.error is None or isinstance(child.error, Blocked):
            message = f"The review was not finished. {one_line(job.result.report)}"
            raise Unverified("review_unfinished", message)
        child.error.message = f"The review was not finished. {child.error.message}"
        raise child.error

    def _attachments(self, task: str, edits: Edits) -> list[Attachment]:
        workspace, tracker = self.seat.bench.workspace, self.seat.commons.workshop.tracker
        withheld = [n for n in edits if not workspace.policy.may_read(path_of(tracker.root, n))]
        for name in withheld:
            reading = Effects(reads=(path_of(tracker.root, name),))
            if workspace.policy.covers(
                workspace.config.project.permissions.deny, "read_file", reading
            ):
                message = f"A deny rule of the project's own keeps the reviewer from {name}."
                raise Unverified("review_unfinished", message)
            self.seat.ledger.emit(Warned(f"The reviewer may not read {name}, which was changed."))
        diffs = [
            f"=== {edit.kind}: {name}\n"
            + (
                "You may not read it."
                if name in withheld
                else diff_of_edit(name, edit, tracker.checkpoints)
            )
            for name, edit in edits.items()
        ]
        parts = {
            "the task that was given": task,
            "its author's answer": self.conversation.answer,
            "earlier findings, as its author answered them": listing(
                self.seat.commons.findings.all()
            ),
            "the diff": "\n".join(diffs) or "No file was changed.",
        }
        return [Attachment(source, plain(text)) for source, text in parts.items() if text]
