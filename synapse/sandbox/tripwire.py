"""Guards the names at the workspace root that a mount cannot: missing ones, and links.

A `.git` or `.synapse` that a command makes would be trusted by whatever runs on the host next.
"""

import os
from pathlib import Path

_NAMES = (".git", ".synapse")


class Tripwire:
    def __init__(self, root: Path) -> None:
        paths = [root / name for name in _NAMES]
        self._links = {path: _link(path) for path in paths if _link(path) or not path.exists()}

    def sweep(self) -> list[str]:
        """Rename what appeared, so that it is harmless but not lost, and say so."""
        refusals = []
        for path, link in self._links.items():
            if link is not None and _link(path) == link:
                continue
            if os.path.lexists(path):
                aside = path.with_name(f"{path.name}.refused-{os.urandom(4).hex()}")
                path.rename(aside)
                refusals.append(f"commands may not create {path.name}; it is now {aside.name}")
            if link is not None:
                path.symlink_to(link)
        return refusals


def _link(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None
