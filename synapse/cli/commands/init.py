"""`synapse init`: writes a project's starter files."""

from synapse.cli.common import JsonFlag, single_command_app
from synapse.cli.output import show

app, command = single_command_app("Write a project's starter files. Nothing is overwritten.")


@command
def init(as_json: JsonFlag = False) -> None:
    """Write the starter files, and list which were created and which already existed."""
    from synapse.config.process_env import ProcessEnv
    from synapse.setup import starter

    report = starter.create(ProcessEnv.current())
    lines = [f"Created {name}" for name in report["created"]]
    lines += [f"Kept {name}" for name in report["kept"]]
    lines.append("Next, make a failing test pass, with proof: synapse fix --check 'pytest -q'")
    show(report, as_json, "\n".join(lines))
