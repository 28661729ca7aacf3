"""`synapse demo`: a small broken project, and a recorded session that repairs it."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.modes import Mode
from synapse.runtime.options import RunOptions
from synapse.runtime.replay import ReplayModels
from synapse.sandbox.supervised import INTERPRETER
from synapse.session.log import read_session_file

OPTIONS = RunOptions(mode=Mode.AUTO, max_turns=20, fix=True)


def create_project(env: ProcessEnv, *, live: bool) -> ProcessEnv:
    """Copy the project into a new temporary folder, and return an environment that runs there.

    Unless the demo is `live`, its logs go to that folder too, and not to the user's data directory.
    """
    folder = Path(tempfile.mkdtemp(prefix="synapse-demo-")).resolve()
    project = folder / "project"
    project.mkdir()
    for template in Path(__file__).with_name("project").glob("*.txt"):
        (project / template.stem).write_bytes(template.read_bytes())
    search_path = os.pathsep.join((str(INTERPRETER.parent), env.variables.get("PATH", os.defpath)))
    data_dir = env.data_dir if live else folder / "data"
    variables = {**env.variables, "PATH": search_path}
    return replace(env, variables=variables, cwd=project, data_dir=data_dir)


def load_recording(env: ProcessEnv) -> ReplayModels:
    """Load the demo's scripted replies. They skip the failing test first, which is caught."""
    path = Path(__file__).with_name("recording.jsonl")
    return ReplayModels(read_session_file(path), env.cwd, "demo")
