"""The name by which a hidden check is known wherever a model could read it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace

from synapse.core.redaction import Redactor
from synapse.core.result import RunResult


def command_hash(command: str) -> str:
    """Return the text that stands for a hidden check in events and logs."""
    return "sha256:" + hashlib.sha256(os.fsencode(command)).hexdigest()


def with_hidden_commands(result: RunResult, commands: Sequence[str], redact: Redactor) -> RunResult:
    """Put the hidden checks' commands in place of their hashes, for the caller who gave them."""
    by_hash = {command_hash(command): redact(command) for command in commands}
    checks = [
        replace(check, command=by_hash.get(check.command, check.command)) for check in result.checks
    ]
    return replace(result, checks=tuple(checks))
