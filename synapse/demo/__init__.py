"""A small broken project, and a recording that repairs it when it is replayed."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.modes import Mode
from synapse.runtime.options import RunOptions
from synapse.runtime.replay import ReplayModels
from synapse.sandbox.supervised import INTERPRETER
from synapse.session.log import read_file

OPTIONS = RunOptions(mode=Mode.AUTO, max_turns=20)


def prepare(env: ProcessEnv, *, live: bool) -> ProcessEnv:
    """Lay the project out in a new temporary folder. A scripted run keeps its logs there too."""
    folder = Path(tempfile.mkdtemp(prefix="synapse-demo-")).resolve()
    project = folder / "project"
    project.mkdir()
    for source in Path(__file__).with_name("project").glob("*.txt"):
        (project / source.stem).write_bytes(source.read_bytes())
    path = os.pathsep.join((str(INTERPRETER.parent), env.variables.get("PATH", os.defpath)))
    data_dir = env.data_dir if live else folder / "data"
    return replace(env, variables={**env.variables, "PATH": path}, cwd=project, data_dir=data_dir)


def recording(env: ProcessEnv) -> ReplayModels:
    """Its replies were written for it. One claims success too early, for the check to catch."""
    return ReplayModels(read_file(Path(__file__).with_name("recording.jsonl")), env.cwd, "demo")
