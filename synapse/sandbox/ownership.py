"""Which user a sandbox's commands run as."""

import os
from pathlib import Path


def owner_to_run_as(root: Path) -> tuple[int, int] | None:
    """Return the workspace's user and group ids, if Synapse is root and the owner is not.

    Without capabilities, root cannot write another user's tree, so commands run as that user.
    """
    status = root.stat()
    if os.geteuid() == 0 and status.st_uid != 0:
        return status.st_uid, status.st_gid
    return None
