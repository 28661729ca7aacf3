"""`--check`: Synapse runs the user's commands itself, rather than take the model's word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from synapse.core.clock import Stopwatch
from synapse.core.errors import Unverified
from synapse.core.events import CheckFinished, CheckStarted, Emit, Warned
from synapse.core.messages import Reply
from synapse.core.tags import tagged
from synapse.core.text import count, one_line, some
from synapse.sandbox.shell import Shell
from synapse.store.audit import Recorder

_MAX_NAMED = 10


class CheckEnvironment(Protocol):
    async def check_shell(self) -> Shell: ...

    async def masked_files(self) -> list[str]: ...


@dataclass
class Checks:
    commands: Sequence[str]
    advisory: Sequence[str]
    """These are run and reported, and decide nothing."""
    prelude: str
    """Comes before each command."""
    rounds: int
    """How many times a failure is sent back to the model."""
    timeout: float
    workspace: CheckEnvironment
    audit: Recorder
    emit: Emit
    _rounds_used: int = 0

    async def __call__(self, reply: Reply) -> str | None:
        runs = [await self._run(command) for command in self.commands]
        failed = [run for run in runs if not run.passed]
        if not failed:
            for command in self.advisory:
                if not (run := await self._run(command, advisory=True)).passed:
                    ending = f"exits {run.exit_code}: {one_line(_last_line(run.output))}"
                    self.emit(Warned(f"The advisory check `{one_line(command)}` {ending}"))
            return None
        # A test that needs its key file fails here for a reason that its output does not show.
        names = some([*map(one_line, await self.workspace.masked_files())], _MAX_NAMED)
        masked = f"In the sandbox these secret files read as a comment: {names}." if names else ""
        if self._rounds_used == self.rounds:
            if masked:
                self.emit(Warned(f"{masked} If a check needs one, add --allow 'read_file(PATH)'."))
            first = failed[0]
            raise Unverified(
                "check_failed",
                f"The check `{one_line(first.command)}` exits {first.exit_code} "
                f"after {count(self.rounds, 'repair round')}.",
                hint=f"It ended with: {one_line(_last_line(first.output))}",
            )
        self._rounds_used += 1
        reports = [
            f"The check `{run.command}` failed with exit code {run.exit_code}:\n"
            + tagged("output", run.output.rstrip())
            for run in failed
        ]
        advice = "The task is not done. Fix the cause and answer again, or call give_up."
        advice += f" (Round {self._rounds_used} of {self.rounds}.)"
        return "\n\n".join(filter(None, (*reports, masked, advice)))

    async def _run(self, command: str, *, advisory: bool = False) -> CheckFinished:
        shell = await self.workspace.check_shell()
        self.audit("check.started", sync=True, command=command)
        self.emit(CheckStarted(command))
        stopwatch = Stopwatch()
        try:
            ran = await shell.run(self.prelude + command, self.timeout, last=True)
        finally:
            refusals = await shell.close()
        for refusal in ran.refusals + refusals:
            self.emit(Warned(f"During a check: {refusal}."))
        output = ran.output + (f"\nTimed out after {self.timeout:g} s." if ran.timed_out else "")
        self.audit("check.finished", command=command, exit_code=ran.exit_code)
        code = ran.exit_code
        event = CheckFinished(command, code == 0, code, output, stopwatch.ms, advisory)
        self.emit(event)
        return event


def _last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2] or "no output"
