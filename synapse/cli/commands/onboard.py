"""`synapse onboard`."""

import os

from synapse.cli.common import JsonFlag, only_command
from synapse.cli.output import show

app, command = only_command("Set up a provider and a permission mode, step by step.")


@command
def onboard(as_json: JsonFlag = False) -> None:
    from synapse.cli import wizard
    from synapse.cli.commands.provider import now_using
    from synapse.config.process_env import ProcessEnv
    from synapse.core.errors import InvalidError

    if not (os.isatty(0) and os.isatty(2)):
        raise InvalidError(
            "usage",
            "onboard asks questions, and there is no terminal.",
            hint="From a script: synapse provider set NAME, then synapse permissions set MODE",
        )
    try:
        done = wizard.run(ProcessEnv.current())
    except EOFError:
        raise InvalidError("usage", "The input ended, and nothing was saved.") from None
    show(
        done,
        as_json,
        f'{now_using(done)}\nMode: {done["mode"]}. Try: synapse "explain this project"',
    )
