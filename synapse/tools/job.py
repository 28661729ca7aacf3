"""The `job` tool."""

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

_DEFAULT_WAIT_SECONDS = 120


class JobArguments(Arguments):
    """The arguments of `job`."""

    action: Literal["list", "read", "wait", "stop"]
    id: str | None = None
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    until: str | None = None


class ManageJob(Frozen, Tool[JobArguments]):
    """Lists, reads, waits for and stops background commands and sub-agents."""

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
        job = self.jobs.table.get(arguments.id or "")
        if job is None:
            raise ToolError(f"Give the id of one of your jobs. {self._listing()}")
        await self.shell.resume()  # The shell may have been paused while checks ran.
        if arguments.action == "wait":
            await self.jobs.wait([job], arguments.timeout or _DEFAULT_WAIT_SECONDS)
        elif arguments.action == "stop":
            await self.jobs.stop(job)
        return Outcome(self.jobs.deliver(job))

    def _listing(self) -> str:
        lines = []
        for job in self.jobs.table.values():
            status = job.result.status if job.result else "running"
            lines.append(f"{job.handle} ({status}): {one_line(job.record.summary)}")
        return "\n".join(lines) or "There are none."
