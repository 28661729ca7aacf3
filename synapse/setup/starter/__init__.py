"""`synapse init`: writes a project's starter files from the templates in this folder."""

from pathlib import Path

from synapse.config import project
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.workspace.files import real_path, write_file
from synapse.workspace.location import find_root

_FILES = (Path("AGENTS.md"), project.FILE)


def create(env: ProcessEnv) -> Json:
    """Write the starter files that the workspace lacks. Return which were created and kept."""
    root = find_root(env.cwd)
    folder = root / project.FILE.parent
    if root == env.home or real_path(folder) == env.data_dir:
        message = f"{folder} would be the data directory, not a project's."
        raise InvalidError("workspace", message, hint="Run this in the project's own directory.")
    if folder.is_symlink() or folder.is_file():
        raise InvalidError("workspace", f"{folder} is not a plain folder.", hint="Move it away.")
    kept = [path for path in _FILES if (root / path).is_symlink() or (root / path).exists()]
    created = [path for path in _FILES if path not in kept]
    for path in created:
        template = Path(__file__).with_name(f"{path.name}.txt")
        write_file(root / path, template.read_bytes())
    return {
        "workspace": str(root),
        "created": [str(path) for path in created],
        "kept": [str(path) for path in kept],
    }
