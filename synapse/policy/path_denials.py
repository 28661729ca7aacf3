"""Why the boundary denies a read or a write, and what the model should do instead."""

from pathlib import Path

from synapse.policy import advice
from synapse.policy.advice import Advice
from synapse.policy.boundary import Boundary, Zone


def explain_denial(
    boundary: Boundary, path: Path, zone: Zone, *, writing: bool
) -> tuple[str, Advice] | None:
    """Return the reason and the advice, or None if the boundary leaves `path` to the rules."""
    if zone is Zone.OUTSIDE:
        instead = advice.OUTSIDE_READ
        if writing and boundary.writable:
            instead = advice.outside_write(path, has_scratch=bool(boundary.scratch))
        elif writing:
            instead = advice.READ_ONLY_RUN
        return f"{path} is outside the workspace {boundary.root}", instead
    if zone is Zone.GIT:
        return f"{path} belongs to git", advice.GIT_FOLDER
    if writing and boundary.is_read_only(path):
        instead = advice.READ_ONLY_PATH if boundary.writable else advice.READ_ONLY_RUN
        return f"{path} is read-only in this run", instead
    if writing and not boundary.large_ignored.isdisjoint((path, *path.parents)):
        cause = "git ignores it, so no check would see the change"
        return f"{path} cannot be changed in a strict run: {cause}", advice.IGNORED_IN_STRICT_RUN
    return None
