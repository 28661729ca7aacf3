"""The flags that make a run strict, and say what it must prove."""

from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from synapse.cli.common import flag_group, require_positive

CheckTimeoutFlag = Annotated[
    float | None,
    Option(metavar="SECONDS", callback=require_positive, help="Seconds for one check (1800)."),
]


def refuse_empty_checks(checks: list[str] | None) -> list[str] | None:
    """Refuse an empty command. An unset shell variable would make a check that always passes."""
    if any(not check.strip() for check in checks or []):
        raise BadParameter("It is empty, and would verify nothing.")
    return checks


def _parse_proof_flags(
    *,
    strict: Annotated[
        bool, Option("--strict", help="Check in a clean copy, and exit 3 on any doubt.")
    ] = False,
    may_edit: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Tests or settings that the task may change. Repeatable."),
    ] = None,
    setup: Annotated[
        list[str] | None,
        Option(metavar="COMMAND", help="Run this before each set of checks. Implies --strict."),
    ] = None,
    prove: Annotated[
        bool, Option("--prove", help="A new test must fail without the fix. Implies --strict.")
    ] = False,
    hidden_checks: Annotated[
        list[str] | None,
        Option(
            "--hidden-check",
            metavar="COMMAND",
            callback=refuse_empty_checks,
            help="A last check that the model never sees. Implies --strict.",
        ),
    ] = None,
    hidden_files: Annotated[
        Path | None,
        Option(metavar="DIR", help="Files to lay over the hidden check's copy."),
    ] = None,
    attempts: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=100, help="Try up to N times, each in a copy. Implies --strict."
        ),
    ] = None,
    escalate: Annotated[
        list[str] | None,
        Option(metavar="[PROVIDER:]MODEL", help="The model of the next attempt. Repeatable."),
    ] = None,
) -> dict[str, Any]:
    """Return the flags' values, by the names of their fields in `RunOptions`."""
    return {
        "strict": strict,
        "may_edit": tuple(may_edit or ()),
        "setup": tuple(command for command in setup or () if command.strip()),
        "prove": prove,
        "hidden_checks": tuple(hidden_checks or ()),
        "hidden_files": str(hidden_files.absolute()) if hidden_files else None,
        "attempts": attempts,
        "escalate": tuple(escalate or ()),
    }


with_proof_flags = flag_group("proof_options", _parse_proof_flags)
"""Adds these flags to a function, whose parameter `proof_options` gets their values."""
