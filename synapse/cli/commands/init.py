"""`synapse init`."""

from synapse.cli.common import JsonFlag, only_command
from synapse.cli.output import show

app, command = only_command("Write a project's starter files. Nothing is overwritten.")


@command
def init(as_json: JsonFlag = False) -> None:
    from synapse.config.process_env import ProcessEnv
    from synapse.setup import starter

    done = starter.create(ProcessEnv.current())
    lines = [f"{verb.title()} {name}" for verb in ("created", "kept") for name in done[verb]]
    show(done, as_json, "\n".join(lines))
