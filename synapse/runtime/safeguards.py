"""What stays with a session when it is resumed. Grants do not: they come from the command."""

from dataclasses import fields, replace
from typing import Any

from synapse.runtime.options import RunOptions
from synapse.session.records import RunRecord, Safeguards
from synapse.session.state import SessionState

_OF_ONE_PROMPT = ("require_changes", "rollback", "dry_run", "read_only")


def safeguards_of(options: RunOptions, *, read_only: bool) -> Safeguards:
    values = {field.name: getattr(options, field.name) for field in fields(Safeguards)}
    values["read_only"] = read_only
    lists = {name: tuple(v) for name, v in values.items() if isinstance(v, list)}
    return Safeguards(**{**values, **lists})


def of_the_session(options: RunOptions, state: SessionState) -> RunOptions:
    run_record = state.latest(RunRecord)
    return joined(options, run_record.safeguards) if run_record else options


def joined(options: RunOptions, kept: Safeguards) -> RunOptions:
    """Lists add up, and a value that is given again replaces the one that was kept."""
    merged: dict[str, Any] = {}
    for field in fields(Safeguards):
        given, old = getattr(options, field.name), getattr(kept, field.name)
        if isinstance(old, tuple):
            merged[field.name] = tuple(dict.fromkeys((*old, *given)))
        elif field.name not in _OF_ONE_PROMPT and (given is None or given is False):
            merged[field.name] = old
    return replace(options, **merged)


def of_the_prompt(options: RunOptions, kept: Safeguards) -> RunOptions:
    """These last only while one prompt is worked on. Naming a mode ends `--read-only`."""
    return replace(
        options,
        require_changes=options.require_changes or kept.require_changes,
        rollback=options.rollback or kept.rollback,
        dry_run=options.dry_run or kept.dry_run,
        no_writes=options.no_writes or (kept.read_only and options.mode is None),
    )
