"""`shell`."""

from dataclasses import dataclass, replace
from functools import partial

from pydantic import Field

from synapse.agent.jobs import JobResult, Jobs
from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.policy.decisions import Effects
from synapse.sandbox.shell import Finished, Shell
from synapse.store.outputs import Feed, Outputs

_DEFAULT_SECONDS = 120
_MAX_SECONDS = 3600
_MAX_COMMAND_BYTES = 120_000  # Linux allows one argument 128 KiB.


class ShellArguments(Arguments):
    command: SystemText = Field(min_length=1)
    timeout: float | None = Field(
        None, gt=0, allow_inf_nan=False, description=f"Seconds; default {_DEFAULT_SECONDS}"
    )
    background: bool | None = None


class RunCommand(Frozen, Tool[ShellArguments]):
    name = "shell"
    description = (
        "Run bash, without stdin. Each call starts in the working directory; cd and exports do "
        "not last. Run servers with background."
    )
    arguments = ShellArguments
    shell: Shell
    outputs: Outputs
    jobs: Jobs

    def plan(self, arguments: ShellArguments) -> Action:
        if len(arguments.command.encode()) > _MAX_COMMAND_BYTES:
            raise ToolError("Not run: the command is too long. Put it in a file with write_file.")
        seconds = min(arguments.timeout or _DEFAULT_SECONDS, _MAX_SECONDS)
        run = partial(self._run, arguments.command, seconds)
        if arguments.background:
            run = partial(self._start, arguments.command, arguments.timeout)
        return Action(arguments.command, Effects(command=arguments.command), run)

    async def _run(self, command: str, seconds: float) -> Outcome:
        ran = await self.shell.run(command, seconds, outputs=self.outputs)
        return Outcome(_told(ran, seconds), ok=ran.exit_code == 0, refusals=ran.refusals)

    async def _start(self, command: str, seconds: float | None) -> Outcome:
        work = _Background(self.shell, command, seconds, Feed(self.outputs))
        job = self.jobs.start(None, command, lambda _: work)
        return Outcome(f"Started as the job {job.handle}. You will be told when it ends.")


@dataclass
class _Background:
    shell: Shell
    command: str
    seconds: float | None
    feed: Feed

    async def run(self) -> JobResult:
        ran = await self.shell.run(self.command, self.seconds, self.feed.write)
        text = _told(replace(ran, output=self.progress()), self.seconds or 0)
        return JobResult("failed" if ran.exit_code else "completed", text, ran.refusals)

    def progress(self) -> str:
        return self.feed.take()


def _told(ran: Finished, seconds: float) -> str:
    lines = [ran.output.removesuffix("\n")] if ran.output else []
    lines += [f"[Refused: {refusal}]" for refusal in ran.refusals]
    if ran.timed_out:
        lines.append(f"[Timed out after {seconds:g} s and killed. Set `timeout` for longer.]")
    else:
        lines.append(f"[exit code {ran.exit_code}]")
    return "\n".join(lines)
