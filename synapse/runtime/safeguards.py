"""Safeguards: the options that only restrict a run, such as checks, deny rules and limits.

They stay with a session when it is resumed. Options that grant something, such as the mode,
allow rules and hosts, must be given again.
"""

from dataclasses import fields, replace
from typing import Any

from synapse.core.errors import InvalidError
from synapse.runtime.options import RunOptions
from synapse.session.records import RunRecord, Safeguards
from synapse.session.state import SessionState
from synapse.verify.hidden_names import command_hash

_PER_PROMPT = (
    "require_changes",
    "rollback",
    "dry_run",
    "read_only",
    "prove",
    "may_edit",
    "is_attempt",
)
"""These last only while one prompt is worked on."""
_HIDDEN = ("hidden_check_hashes", "has_hidden_files")
"""These stand for options that are never stored, and so must be given again."""
_COPIED = tuple(field.name for field in fields(Safeguards) if field.name not in _HIDDEN)
"""The safeguards that have an option of the same name."""


def safeguards_of(options: RunOptions, *, read_only: bool) -> Safeguards:
    """Return the options to store with a run. Each field is copied by its name."""
    values: dict[str, Any] = {}
    for name in _COPIED:
        value = getattr(options, name)
        values[name] = tuple(value) if isinstance(value, list) else value
    values["read_only"] = read_only
    values["strict"] = options.asks_for_strict
    values["hidden_check_hashes"] = tuple(map(command_hash, options.hidden_checks))
    values["has_hidden_files"] = options.hidden_files is not None
    return Safeguards(**values)


def require_same_hidden_checks(options: RunOptions, state: SessionState) -> None:
    """Raise `InvalidError` if the session has a hidden check that was not given again."""
    last_run = state.latest(RunRecord)
    if last_run is None:
        return
    kept = last_run.safeguards
    hint = "Give the same --hidden-check and --hidden-files again. A session never stores them."
    if not set(kept.hidden_check_hashes) <= set(map(command_hash, options.hidden_checks)):
        message = "The session has a hidden check that this run lacks."
        raise InvalidError("usage", message, hint=hint)
    if kept.has_hidden_files and options.hidden_files is None:
        raise InvalidError("usage", "The session has hidden files that this run lacks.", hint=hint)


def with_session_safeguards(options: RunOptions, state: SessionState) -> RunOptions:
    """Add the safeguards of the session's last run, if it has had one."""
    last_run = state.latest(RunRecord)
    if last_run is None:
        return options
    return merge_safeguards(options, last_run.safeguards)


def merge_safeguards(options: RunOptions, kept: Safeguards) -> RunOptions:
    """Add the safeguards that last for a session. Lists add up, and a new value replaces an old."""
    merged: dict[str, Any] = {}
    for name in _COPIED:
        if name in _PER_PROMPT:
            continue
        new = getattr(options, name)
        old = getattr(kept, name)
        if name == "setup":  # A setup that failed must be replaceable.
            merged[name] = new or old
        elif isinstance(old, tuple):
            merged[name] = tuple(dict.fromkeys((*old, *new)))
        elif new is None or new is False:
            merged[name] = old
    return replace(options, **merged)


def with_prompt_safeguards(options: RunOptions, kept: Safeguards) -> RunOptions:
    """Add the safeguards that last for one prompt. Naming a mode ends `--read-only`."""
    return replace(
        options,
        require_changes=options.require_changes or kept.require_changes,
        rollback=options.rollback or kept.rollback,
        dry_run=options.dry_run or kept.dry_run,
        is_attempt=options.is_attempt or kept.is_attempt,
        prove=options.prove or kept.prove,
        may_edit=options.may_edit or kept.may_edit,
        no_writes=options.no_writes or (kept.read_only and options.mode is None),
    )
