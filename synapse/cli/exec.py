"""`synapse exec`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from synapse.cli.authority import with_authority
from synapse.cli.common import CdFlag, ModelFlag, ProviderFlag, only_command, positive

app, command = only_command(
    "Carry out a task. The exit code says whether it was verified.",
    epilog="Exit codes: 0 completed, 1 error, 2 invalid, 3 unverified, 4 blocked, 5 limit, "
    "75 provider unavailable, 130 or 143 interrupted.",
)


def _commands(values: list[str] | None) -> list[str] | None:
    # An unset shell variable would otherwise make a check that always passes.
    if any(not value.strip() for value in values or []):
        raise BadParameter("It is empty, and would verify nothing.")
    return values


def _tools(names: list[str] | None) -> list[str] | None:
    if set(names or ()) - {"todo"}:
        raise BadParameter("The only tool that is offered on request is todo.")
    return names


@command
@with_authority
def execute(
    prompt: Annotated[
        list[str] | None,
        Argument(
            metavar="PROMPT", help="The task. Without one, stdin is the task. `-` waits for stdin."
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        Option("-f", "--file", metavar="PATH", help="Attach text or an image. Repeatable."),
    ] = None,
    no_stdin: Annotated[bool, Option("--no-stdin", help="Do not read stdin.")] = False,
    cd: CdFlag = None,
    provider: ProviderFlag = None,
    model: ModelFlag = None,
    effort: Annotated[
        Literal["off", "low", "medium", "high", "xhigh", "max"] | None,
        Option(help="How much the model reasons."),
    ] = None,
    granted: Any = None,
    tools: Annotated[
        list[str] | None,
        Option("--tool", metavar="NAME", callback=_tools, help="Also offer this tool: todo."),
    ] = None,
    checks: Annotated[
        list[str] | None,
        Option(
            "--check",
            metavar="COMMAND",
            callback=_commands,
            help="A command that must pass. Repeatable.",
        ),
    ] = None,
    check_rounds: Annotated[
        int,
        Option(
            metavar="N", min=0, help="How often a failed check or schema goes back to the model."
        ),
    ] = 3,
    check_timeout: Annotated[
        float,
        Option(metavar="SECONDS", callback=positive, help="Seconds that one check may take."),
    ] = 1800,
    output_schema: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON Schema that the answer must match.")
    ] = None,
    require_changes: Annotated[
        bool, Option("--require-changes", help="Exit 3 if no file changed.")
    ] = False,
    max_turns: Annotated[
        int | None, Option(metavar="N", min=1, help="The most model replies (100).")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="Input and output, in all.")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", callback=positive, help="The most to spend.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", callback=positive, help="Seconds that the run may take."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result object.")] = False,
    jsonl: Annotated[bool, Option("--jsonl", help="Print events, then the result.")] = False,
    copy: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Copy stdout to a file.")
    ] = None,
    quiet: Annotated[bool, Option("-q", "--quiet", help="Only warnings and errors.")] = False,
    verbose: Annotated[bool, Option("-v", "--verbose", help="Show tool output too.")] = False,
) -> int:
    from synapse.cli.driver import drive
    from synapse.cli.report import Report
    from synapse.cli.task_input import TaskInput, read_schema
    from synapse.config.host import Host
    from synapse.core.errors import InvalidError

    for conflict, flags in (
        (as_json and jsonl, "--json and --jsonl"),
        (quiet and verbose, "--quiet and --verbose"),
        (no_stdin and "-" in (prompt or []), "--no-stdin and -"),
    ):
        if conflict:
            raise InvalidError("usage", f"{flags} contradict each other.", hint="Give only one.")
    options = replace(
        granted,
        provider=provider,
        model=model,
        effort=effort,
        checks=checks or (),
        check_rounds=check_rounds,
        check_timeout=check_timeout,
        output_schema=read_schema(output_schema) if output_schema else None,
        tools=tools or (),
        require_changes=require_changes,
        max_turns=max_turns,
        max_tokens=max_tokens,
        max_cost=max_cost,
        timeout=timeout,
    )
    caller = Host.current()
    host = caller.moved_to(cd) if cd else caller
    task = TaskInput(prompt or [], files or [], use_stdin=not no_stdin)
    report = Report(
        "jsonl" if jsonl else "json" if as_json else "value" if output_schema else "text"
    )
    if copy:
        report.copy_to(caller.cwd / copy, host, options.add_dirs)
    return drive(host, options, task.read, report, verbosity=verbose - quiet).exit_code
