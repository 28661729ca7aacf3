"""A plugin's tool. It is a command, so it is decided on and confined as one of `shell` is."""

import json
from functools import partial

from synapse.agent.schema_tool import RawArguments, SchemaTool
from synapse.agent.tool import Action, Outcome
from synapse.core.messages import Json
from synapse.plugins.exchange import exchange
from synapse.plugins.manifest import CommandSpec, Plugin
from synapse.policy.decisions import Effects
from synapse.sandbox.shell import Shell
from synapse.store.outputs import Outputs


class CommandTool(SchemaTool):
    def __init__(self, plugin: Plugin, spec: CommandSpec, shell: Shell, outputs: Outputs) -> None:
        self.name = plugin.tool_name(spec)
        self.description = spec.description
        self.schema = spec.input_schema
        self._spec = spec
        self._ask = partial(exchange, shell, outputs, plugin.folder, spec.command)

    def plan(self, arguments: RawArguments) -> Action:
        subject = json.dumps(arguments.values, ensure_ascii=False, sort_keys=True)
        effects = Effects(command=self._spec.command, subject=subject)
        return Action(
            subject, effects, partial(self._run, arguments.values), lambda: self._spec.command
        )

    async def _run(self, values: Json) -> Outcome:
        ran = await self._ask(values, self._spec.timeout)
        lines = [ran.output, *(f"[Refused: {refusal}]" for refusal in ran.refusals)]
        if ran.exit_code:
            lines.append("[Timed out.]" if ran.timed_out else f"[exit code {ran.exit_code}]")
        text = "\n".join(filter(None, lines)) or "Done."
        return Outcome(text, ran.exit_code == 0, refusals=ran.refusals)
