"""Resolves the job's paths without following the links that a repository or a command can make."""

import os
from collections.abc import Sequence
from pathlib import Path

from synapse.workspace.files import is_within

_MAX_LINKS = 40


def host_path(path: Path | str, roots: Sequence[Path]) -> Path | None:
    """Return the real path of an absolute one, or None if a link in `roots` is on the way.

    Each link is read once, so a command cannot swap one in between the test and the result.
    """
    resolved = "/"
    pending = str(path).split("/")[::-1]
    links = 0
    while pending:
        step = os.path.normpath(os.path.join(resolved, pending.pop()))
        try:
            target = os.readlink(step)
        except (OSError, ValueError):
            resolved = step
            continue
        links += 1
        if links > _MAX_LINKS or is_within(Path(step), roots):
            return None
        if os.path.isabs(target):
            resolved = "/"
        pending += target.split("/")[::-1]
    return Path(resolved)
