"""`job`: looks after background commands and sub-agents."""

from functools import partial
from typing import Literal

from pydantic import Field

from synapse.agent.jobs import Jobs
from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import one_line
from synapse.policy.decisions import Effects
from synapse.sandbox.shell import Shell

_DEFAULT_SECONDS = 120


class JobArguments(Arguments):
    action: Literal["list", "read", "wait", "stop"]
    id: str | None = None
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)


class ManageJob(Frozen, Tool[JobArguments]):
    name = "job"
    description = "Manage background jobs."
    arguments = JobArguments
    jobs: Jobs
    shell: Shell

    def plan(self, arguments: JobArguments) -> Action:
        summary = f"{arguments.action} {arguments.id or ''}".strip()
        return Action(summary, Effects(subject=summary), partial(self._run, arguments))

    def example(self, argument: str | None) -> dict[str, str]:
        return {"action": argument or "list"}

    async def _run(self, arguments: JobArguments) -> Outcome:
        if arguments.action == "list":
            return Outcome(self._listing())
        if (job := self.jobs.table.get(arguments.id or "")) is None:
            raise ToolError(f"Give the id of one of your jobs. {self._listing()}")
        await self.shell.resume()  # Checks have held it still.
        if arguments.action == "wait":
            await self.jobs.wait([job], arguments.timeout or _DEFAULT_SECONDS)
        elif arguments.action == "stop":
            await self.jobs.stop(job)
        return Outcome(self.jobs.deliver(job))

    def _listing(self) -> str:
        lines = [
            f"{job.handle} ({job.result.status if job.result else 'running'}): "
            + one_line(job.record.summary)
            for job in self.jobs.table.values()
        ]
        return "\n".join(lines) or "There are none."
