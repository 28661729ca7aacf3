"""Safeguards: the options that only restrict a run, such as checks, deny rules and limits.

They stay with a session when it is resumed. Options that grant something, such as the mode,
allow rules and hosts, must be given again.
"""

from dataclasses import fields, replace
from typing import Any

from synapse.runtime.options import RunOptions
from synapse.session.records import RunRecord, Safeguards
from synapse.session.state import SessionState

_PER_PROMPT = ("require_changes", "rollback", "dry_run", "read_only")
"""These last only while one prompt is worked on."""


def safeguards_of(options: RunOptions, *, read_only: bool) -> Safeguards:
    """Return the options to store with a run. Each field is copied by its name."""
    values: dict[str, Any] = {}
    for field in fields(Safeguards):
        value = getattr(options, field.name)
        values[field.name] = tuple(value) if isinstance(value, list) else value
    values["read_only"] = read_only
    return Safeguards(**values)


def with_session_safeguards(options: RunOptions, state: SessionState) -> RunOptions:
    """Add the safeguards of the session's last run, if it has had one."""
    last_run = state.latest(RunRecord)
    if last_run is None:
        return options
    return merge_safeguards(options, last_run.safeguards)


def merge_safeguards(options: RunOptions, kept: Safeguards) -> RunOptions:
    """Add the safeguards that last for a session. Lists add up, and a new value replaces an old."""
    merged: dict[str, Any] = {}
    for field in fields(Safeguards):
        new = getattr(options, field.name)
        old = getattr(kept, field.name)
        if isinstance(old, tuple):
            merged[field.name] = tuple(dict.fromkeys((*old, *new)))
        elif field.name not in _PER_PROMPT and (new is None or new is False):
            merged[field.name] = old
    return replace(options, **merged)


def with_prompt_safeguards(options: RunOptions, kept: Safeguards) -> RunOptions:
    """Add the safeguards that last for one prompt. Naming a mode ends `--read-only`."""
    return replace(
        options,
        require_changes=options.require_changes or kept.require_changes,
        rollback=options.rollback or kept.rollback,
        dry_run=options.dry_run or kept.dry_run,
        no_writes=options.no_writes or (kept.read_only and options.mode is None),
    )
