"""Reports an error in the form that was asked for, even if the flags could not be parsed."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

from synapse.cli import output
from synapse.core.errors import SynapseError
from synapse.core.result import RunResult


def fail(error: SynapseError, arguments: list[str], *, is_run: bool, has_output: bool) -> int:
    output.complain(error.message, error.hint, error)
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    result = RunResult().failed(error)
    with suppress(OSError):
        if is_run:
            _report_run(result, flags, has_output)
        elif "--json" in flags or "--jsonl" in flags:
            output.write(output.STDOUT, output.json_line({"error": result.to_json()["error"]}))
    return error.exit_code


def _report_run(result: RunResult, flags: list[str], has_output: bool) -> None:
    from synapse.cli.report import Report
    from synapse.config.process_env import ProcessEnv

    report = Report("jsonl" if "--jsonl" in flags else "json" if "--json" in flags else "text")
    # A file left from an earlier run would be read as this one's result.
    if has_output and (copy := _value_of(flags, "-o", "--output")):
        with suppress(SynapseError):
            caller = env = ProcessEnv.current()
            with suppress(SynapseError):
                env = caller.moved_to(Path(_value_of(flags, "-C", "--cd") or "."))
            report.copy_to(caller.cwd / copy, env)
    report.finish(result)


def _value_of(flags: list[str], short: str, long: str) -> str | None:
    words = [word for flag in flags for word in re.split(f"(?<=^{long})=|(?<=^{short})(?=.)", flag)]
    pairs = itertools.pairwise(words)
    values = [value for flag, value in pairs if flag in (short, long) and value[:1] != "-"]
    return values[-1] if values else None
