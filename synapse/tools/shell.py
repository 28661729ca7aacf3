"""The `shell` tool."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field

from synapse.agent.jobs import JobResult, Jobs
from synapse.agent.tool import UNLISTED, Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.policy.decisions import Effects
from synapse.sandbox.shell import CommandResult, Shell
from synapse.store.outputs import OutputFeed, Outputs

_DEFAULT_SECONDS = 120
_MAX_SECONDS = 3600
_MAX_COMMAND_BYTES = 120_000  # Linux limits a single argument to 128 KiB.


class ShellArguments(Arguments):
    """The arguments of `shell`."""

    command: SystemText = Field(min_length=1)
    timeout: float | None = Field(
        None, gt=0, allow_inf_nan=False, description=f"Seconds; default {_DEFAULT_SECONDS}"
    )
    background: bool | None = None
    workdir: Annotated[SystemText | None, UNLISTED] = None


class RunCommand(Frozen, Tool[ShellArguments]):
    """Runs a bash command and waits for it, or starts it as a background job."""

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
        if arguments.background:
            run = partial(self._start_job, arguments.command, arguments.timeout)
        else:
            timeout = min(arguments.timeout or _DEFAULT_SECONDS, _MAX_SECONDS)
            run = partial(self._run, arguments.command, timeout)
        return Action(arguments.command, Effects(command=arguments.command), run)

    async def _run(self, command: str, timeout: float) -> Outcome:
        result = await self.shell.run(command, timeout, outputs=self.outputs)
        text = _format_result(result, timeout)
        return Outcome(text, ok=result.exit_code == 0, refusals=result.refusals)

    async def _start_job(self, command: str, timeout: float | None) -> Outcome:
        body = _BackgroundCommand(self.shell, command, timeout, OutputFeed(self.outputs))
        job = self.jobs.start(None, command, lambda _: body)
        return Outcome(f"Started as the job {job.handle}. You will be told when it ends.")


@dataclass
class _BackgroundCommand:
    """The body of a job that runs a shell command."""

    shell: Shell
    command: str
    timeout: float | None
    feed: OutputFeed

    async def run(self) -> JobResult:
        result = await self.shell.run(self.command, self.timeout, self.feed.write)
        text = _format_result(replace(result, output=self.progress()), self.timeout or 0)
        return JobResult("failed" if result.exit_code else "completed", text, result.refusals)

    def progress(self) -> str:
        """Return the output since the last call."""
        return self.feed.take()


def _format_result(result: CommandResult, timeout: float) -> str:
    """Return what the model sees: the output, any refusals, and how the command ended."""
    lines = []
    if result.output:
        lines.append(result.output.removesuffix("\n"))
    lines += [f"[Refused: {refusal}]" for refusal in result.refusals]
    if result.timed_out:
        lines.append(f"[Timed out after {timeout:g} s and killed. Set `timeout` for longer.]")
    else:
        lines.append(f"[exit code {result.exit_code}]")
    return "\n".join(lines)
