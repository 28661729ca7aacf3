"""Where the workspace is, and which programs and modules are safe from what is written there."""

import os
import shutil
import sys
from pathlib import Path

import pydantic

import synapse
from synapse.config.host import Host
from synapse.workspace.files import real


def find_root(cwd: Path) -> Path:
    """The git root above `cwd`, else `cwd`."""
    for folder in (cwd, *cwd.parents):
        if os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD"):
            return folder
    return cwd


def find_program(name: str, host: Host, root: Path) -> Path | None:
    """The real path of a program on PATH that the agent cannot have put there."""
    # A workspace of `/` holds every program. Only the modes that run on the host accept it.
    fenced = root != root.parent
    for folder in host.env.get("PATH", os.defpath).split(os.pathsep):
        found = os.path.isabs(folder) and shutil.which(name, path=folder)
        if found and not (fenced and any(real(p).is_relative_to(root) for p in (folder, found))):
            return real(found)
    return None


def installation() -> set[Path]:
    """The folders that Synapse's own code is loaded from."""
    package, libraries = Path(synapse.__file__).parent, Path(pydantic.__file__).parent.parent
    return {real(folder) for folder in (sys.prefix, sys.base_prefix, package, libraries)}


def safe_import_path(root: Path) -> list[str]:
    """`sys.path` without the entries that the agent could plant a module in (`PYTHONPATH=src`)."""
    own = installation()
    return [
        entry
        for entry in sys.path
        if not real(entry).is_relative_to(root) or any(map(real(entry).is_relative_to, own))
    ]
