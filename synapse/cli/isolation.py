"""Keeps Synapse's own process from loading code that is in the workspace."""

import os
import sys
from collections.abc import Sequence

from synapse.config.process_env import ProcessEnv
from synapse.workspace.files import real_path
from synapse.workspace.location import find_root, installation_folders


def isolate_imports(env: ProcessEnv, add_dirs: Sequence[str]) -> None:
    """Remove the workspace from this process's import path and PATH.

    Otherwise the agent could plant a module in a `PYTHONPATH=src`, or a program in a venv where
    libraries look for their helpers. The agent's commands still get the original PATH, from `env`.
    """
    roots = [find_root(env.cwd), *(real_path(folder) for folder in add_dirs)]
    roots = [root for root in roots if root != root.parent]  # `/` would rule out everything.
    synapse_folders = installation_folders()

    def is_in_workspace(entry: str) -> bool:
        return any(real_path(entry).is_relative_to(root) for root in roots)

    def is_part_of_synapse(entry: str) -> bool:
        path = real_path(entry)
        return any(path.is_relative_to(folder) for folder in synapse_folders)

    sys.path[:] = [
        entry for entry in sys.path if not is_in_workspace(entry) or is_part_of_synapse(entry)
    ]
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(
        folder for folder in folders if os.path.isabs(folder) and not is_in_workspace(folder)
    )
