"""The tools that plugins offer to the model."""

import json
from functools import partial

from synapse.agent.schema_tool import RawArguments, SchemaTool
from synapse.agent.tool import Action, Outcome
from synapse.core.messages import Json
from synapse.plugins.exchange import run_plugin_command
from synapse.plugins.manifest import CommandSpec, Plugin
from synapse.policy.decisions import Effects
from synapse.sandbox.shell import Shell
from synapse.store.outputs import Outputs


class CommandTool(SchemaTool):
    """A plugin's tool, which runs a command with the call's arguments as JSON on its stdin.

    The same permission rules and the same sandbox apply as to a command of the `shell` tool.
    """

    def __init__(self, plugin: Plugin, spec: CommandSpec, shell: Shell, outputs: Outputs) -> None:
        self.name = plugin.tool_name(spec)
        self.description = spec.description
        self.schema = spec.input_schema
        self._spec = spec
        self._folder = plugin.folder
        self._shell = shell
        self._outputs = outputs

    def plan(self, arguments: RawArguments) -> Action:
        subject = json.dumps(arguments.values, ensure_ascii=False, sort_keys=True)
        effects = Effects(command=self._spec.command, subject=subject)
        run = partial(self._run, arguments.values)
        return Action(subject, effects, run, preview=lambda: self._spec.command)

    async def _run(self, values: Json) -> Outcome:
        spec = self._spec
        finished = await run_plugin_command(
            self._shell, self._outputs, self._folder, spec.command, values, spec.timeout
        )
        lines = []
        if finished.output:
            lines.append(finished.output)
        lines += [f"[Refused: {refusal}]" for refusal in finished.refusals]
        if finished.exit_code and finished.timed_out:
            lines.append("[Timed out.]")
        elif finished.exit_code:
            lines.append(f"[exit code {finished.exit_code}]")
        text = "\n".join(lines) or "Done."
        return Outcome(text, ok=finished.exit_code == 0, refusals=finished.refusals)
