"""`init`: the files that a project starts with."""

from pathlib import Path

from synapse.config import project
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.workspace.files import real, write_file
from synapse.workspace.location import find_root

_FILES = (Path("AGENTS.md"), project.FILE)


def create(env: ProcessEnv) -> Json:
    """Write those that are missing at the workspace root."""
    root = find_root(env.cwd)
    folder = root / project.FILE.parent
    if root == env.home or real(folder) == env.data_dir:
        message = f"{folder} would be the data directory, not a project's."
        raise InvalidError("workspace", message, hint="Run this in the project's own directory.")
    if folder.is_symlink() or folder.is_file():
        raise InvalidError("workspace", f"{folder} is not a plain folder.", hint="Move it away.")
    kept = [name for name in _FILES if (root / name).is_symlink() or (root / name).exists()]
    created = [name for name in _FILES if name not in kept]
    for name in created:
        write_file(root / name, Path(__file__).with_name(f"{name.name}.txt").read_bytes())
    return {"workspace": str(root), "created": [*map(str, created)], "kept": [*map(str, kept)]}
