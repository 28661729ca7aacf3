"""`shell`."""

from dataclasses import dataclass
from functools import partial

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.policy.decisions import Effects
from synapse.sandbox.shell import Shell

_DEFAULT_SECONDS = 120
_MAX_SECONDS = 3600
_MAX_COMMAND_BYTES = 120_000  # Linux allows one argument 128 KiB.


class ShellArguments(Arguments):
    command: SystemText = Field(min_length=1)
    timeout: float | None = Field(
        None, gt=0, allow_inf_nan=False, description=f"Seconds; default {_DEFAULT_SECONDS}"
    )


@dataclass
class RunCommand(Tool[ShellArguments]):
    name = "shell"
    description = (
        "Run a bash command without stdin, and get its output and exit code. Each starts in the "
        "working directory; cd and exports do not last. `server >log 2>&1 &` keeps running."
    )
    arguments = ShellArguments
    shell: Shell

    def plan(self, arguments: ShellArguments) -> Action:
        if len(arguments.command.encode()) > _MAX_COMMAND_BYTES:
            raise ToolError("Not run: the command is too long. Put it in a file with write_file.")
        seconds = min(arguments.timeout or _DEFAULT_SECONDS, _MAX_SECONDS)
        run = partial(self._run, arguments.command, seconds)
        return Action(arguments.command, Effects(command=arguments.command), run)

    async def _run(self, command: str, seconds: float) -> Outcome:
        ran = await self.shell.run(command, seconds)
        lines = [ran.output.removesuffix("\n")] if ran.output else []
        lines += [f"[Refused: {refusal}]" for refusal in ran.refusals]
        if ran.timed_out:
            lines.append(f"[Timed out after {seconds:g} s and killed. Set `timeout` for longer.]")
        else:
            lines.append(f"[exit code {ran.exit_code}]")
        return Outcome("\n".join(lines), ok=ran.exit_code == 0, refusals=ran.refusals)
