"""`synapse onboard`: sets up a provider interactively."""

import os

from synapse.cli.common import JsonFlag, single_command_app
from synapse.cli.output import STDERR, STDIN, show

app, command = single_command_app("Set up a provider and a permission mode, step by step.")


@command
def onboard(as_json: JsonFlag = False) -> None:
    """Ask the wizard's questions, and print what was saved."""
    from synapse.cli import wizard
    from synapse.cli.commands.provider import provider_status_text
    from synapse.config.process_env import ProcessEnv
    from synapse.core.errors import InvalidError

    if not (os.isatty(STDIN) and os.isatty(STDERR)):
        raise InvalidError(
            "usage",
            "onboard asks questions, and there is no terminal.",
            hint="From a script: synapse provider set NAME, then synapse permissions set MODE",
        )
    try:
        saved = wizard.run(ProcessEnv.current())
    except EOFError:
        raise InvalidError("usage", "The input ended, and nothing was saved.") from None
    next_step = f'Mode: {saved["mode"]}. Try: synapse "explain this project"'
    show(saved, as_json, f"{provider_status_text(saved)}\n{next_step}")
