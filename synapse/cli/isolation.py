"""Keeps Synapse's own process away from code that lies in the workspace."""

import os
import sys
from collections.abc import Sequence

from synapse.config.process_env import ProcessEnv
from synapse.workspace.files import real
from synapse.workspace.location import find_root, installation


def isolate_imports(env: ProcessEnv, added: Sequence[str]) -> None:
    """Keep this process from importing or running what the agent could plant.

    That takes `PYTHONPATH=src` off the import path, and a venv off the PATH on which libraries
    look for their helpers. `host` keeps the PATH that commands get.
    """
    roots, own = [find_root(env.cwd), *map(real, added)], installation()

    def is_safe(entry: str) -> bool:
        return not any(real(entry).is_relative_to(root) for root in roots if root != root.parent)

    sys.path[:] = [e for e in sys.path if is_safe(e) or any(map(real(e).is_relative_to, own))]
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(f for f in folders if os.path.isabs(f) and is_safe(f))
