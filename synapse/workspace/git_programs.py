"""The files in the workspace that the user's next git command would run, or take settings from."""

import os
import re
from contextlib import suppress
from pathlib import Path

from synapse.workspace.files import real
from synapse.workspace.git import Git, GitError

_NAMING = (
    r"^(core\.(hookspath|fsmonitor)|include(if\..*)?\.path|filter\..*\.(clean|smudge|process)"
    r"|diff\.(external|.*\.(textconv|command))|merge\..*\.driver|hook\..*\.command)$"
)


async def trusted_by_git(git: Git) -> set[Path]:
    """They need not exist. What such a script goes on to run is beyond us."""
    if git.repository is None:
        return set()
    hooks = git.repository.common_dir / "hooks"
    paths = {hooks, *(hooks.iterdir() if hooks.is_dir() else ())}  # They may be links.
    with suppress(GitError):
        for key, value in await git.own_settings(_NAMING):
            if not value:
                continue
            if key == "core.hookspath":
                # husky names `.husky/_`, whose hooks run the scripts beside it.
                paths.add(git.root / value.rstrip("/").removesuffix("/_"))
            elif key.startswith("include"):
                paths.add(git.repository.common_dir / value)
            else:
                words = re.findall(r"[^\s'\"]+", value)
                paths |= {git.root / w for w in words if "/" in w or os.path.isfile(git.root / w)}
    spelled = {real(path.parent) / path.name for path in paths if path.is_symlink()}
    return spelled | set(map(real, paths))
