"""Where the workspace is, and which programs and modules are safe from what is written there."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import synapse
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.workspace.files import real


def find_root(cwd: Path) -> Path:
    """The git root above `cwd`, else `cwd`."""
    for folder in (cwd, *cwd.parents):
        if os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD"):
            return folder
    return cwd


def find_program(name: str, env: ProcessEnv, roots: Sequence[Path]) -> Path | None:
    """The real path of a program on PATH that the agent cannot have put there."""
    # A workspace of `/` holds every program. Only the modes that run on the host accept it.
    fences = [root for root in roots if root != root.parent]
    given = os.path.dirname(name)
    for folder in [given] if given else env.variables.get("PATH", os.defpath).split(os.pathsep):
        found = os.path.isabs(folder) and shutil.which(name, path=folder)
        if found and not any(real(p).is_relative_to(f) for p in (folder, found) for f in fences):
            return real(found)
    return None


def find_git(env: ProcessEnv, roots: Sequence[Path]) -> Path:
    if program := find_program("git", env, roots):
        return program
    raise InvalidError(
        "no_git",
        "Synapse searches files with git, and there is none on PATH.",
        hint="Install it, for example with: sudo apt-get install git",
    )


def installation() -> set[Path]:
    """The folders that Synapse's own code is loaded from."""
    import pydantic

    package, libraries = Path(synapse.__file__).parent, Path(pydantic.__file__).parent.parent
    return {real(folder) for folder in (sys.prefix, sys.base_prefix, package, libraries)}
