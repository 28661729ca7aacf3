"""A small broken project, and a scripted model that repairs it through the real runtime."""

import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from synapse.agent.loop import Model
from synapse.config.host import Host
from synapse.config.providers import Provider
from synapse.core.events import Emit
from synapse.core.messages import Prompt, Reply, ToolCall
from synapse.core.modes import Mode
from synapse.runtime.options import RunOptions, Task
from synapse.sandbox.supervised import INTERPRETER

_TESTS = f"{INTERPRETER.name} -m unittest"
OPTIONS = RunOptions(mode=Mode.AUTO, checks=(_TESTS,), max_turns=20)


def prepare(host: Host, *, live: bool) -> Host:
    """Lay the project out in a new temporary folder. A scripted run keeps its logs there too."""
    folder = Path(tempfile.mkdtemp(prefix="synapse-demo-")).resolve()
    project = folder / "project"
    project.mkdir()
    for source in Path(__file__).with_name("project").glob("*.txt"):
        (project / source.stem).write_bytes(source.read_bytes())
    path = os.pathsep.join((str(INTERPRETER.parent), host.env.get("PATH", os.defpath)))
    data_dir = host.data_dir if live else folder / "data"
    return replace(host, env={**host.env, "PATH": path}, cwd=project, data_dir=data_dir)


async def task(emit: Emit) -> Task:
    return Task("Make the tests pass.")


def script() -> tuple[list[Provider], Model]:
    return [Provider("demo", "scripted", "", "scripted")], _Script()


class _Script:
    """It claims success too early once, so that the check has something to catch."""

    async def reply(self, prompt: Prompt) -> Reply:
        replies = [
            _call("I will run the tests first.", "shell", command=_TESTS),
            _call("Both fail in median().", "read_file", path="stats.py"),
            _call(
                "It never sorts its input.",
                "edit_file",
                path="stats.py",
                old_string="    middle = ",
                new_string="    values = sorted(values)\n    middle = ",
            ),
            Reply("Fixed: the tests pass now."),
            _call(
                "I said that it was fixed, but the check says no: an even count needs a mean.",
                "edit_file",
                path="stats.py",
                old_string="    return values[middle]",
                new_string="    return (values[middle] + values[~middle]) / 2",
            ),
            Reply("median() now sorts its input and averages the two middle values."),
        ]
        turn = sum(isinstance(message, Reply) for message in prompt.messages)
        return replies[min(turn, len(replies) - 1)]


def _call(text: str, tool: str, **arguments: str) -> Reply:
    return Reply(text, (ToolCall(f"call_{os.urandom(4).hex()}", tool, json.dumps(arguments)),))
