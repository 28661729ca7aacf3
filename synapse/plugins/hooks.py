"""Runs plugins' hooks: around tool calls, and at the finish. A hook that fails says `deny`."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Literal

from synapse.agent.pipeline import Guard
from synapse.agent.rounds import RepairRounds
from synapse.agent.tool import Outcome
from synapse.config.settings import Section, describe_error
from synapse.core import strict_json
from synapse.core.errors import ToolError, Unverified
from synapse.core.events import Emit, Warned
from synapse.core.frozen import Frozen
from synapse.core.messages import Json, Reply, ToolCall
from synapse.core.text import one_line
from synapse.plugins.exchange import run_plugin_command
from synapse.plugins.manifest import Hook, Plugin
from synapse.policy import advice
from synapse.policy.decisions import Decision, Effects, Policy, denial
from synapse.policy.rules import EQUIVALENTS
from synapse.sandbox.shell import Shell
from synapse.store.audit import Recorder
from synapse.store.outputs import Outputs

HOOK_VERSION = 1


class Answer(Section):
    """The JSON that a hook prints."""

    decision: Literal["allow", "deny"] = "allow"
    reason: str = ""


class Hooks(Frozen, Guard):
    """The hooks of the active plugins, as they apply to one agent."""

    sees_equivalents = True
    plugins: Sequence[Plugin]
    policy: Policy
    shell: Callable[[], AbstractAsyncContextManager[Shell]]
    """Gives a shell with no state from the model's commands."""
    outputs: Outputs
    agent_fields: Json
    """The fields of every request that name the agent and its profile."""
    audit: Recorder
    emit: Emit

    async def before(self, call: ToolCall, effects: Effects) -> Decision | None:
        for plugin, hook in self._matching("before_tool", call, effects):
            answer = await self._run(plugin, hook, _call_fields(call))
            if answer.decision == "deny":
                said = one_line(answer.reason, 2000)
                reason = f"a hook of {plugin.manifest.name} says no: {said}"
                return denial(reason, advice.HOOK_SAID_NO)
        return None

    async def after(self, call: ToolCall, effects: Effects, outcome: Outcome) -> str:
        notes = []
        for plugin, hook in self._matching("after_tool", call, effects):
            request = _call_fields(call) | {"ok": outcome.ok, "output": outcome.text}
            answer = await self._run(plugin, hook, request)
            if answer.reason:
                notes.append(f"{plugin.manifest.name}: {answer.reason}")
        return "\n".join(notes)

    async def run_finish_hooks(self, describe_work: Callable[[], Awaitable[Json]]) -> str | None:
        """Run the `finish` hooks, and return the first rejection."""
        for plugin in self.plugins:
            for hook in plugin.manifest.hooks:
                if hook.event != "finish":
                    continue
                answer = await self._run(plugin, hook, await describe_work())
                if answer.decision == "deny":
                    return f"A hook of {plugin.manifest.name} rejects the work: {answer.reason}"
        return None

    def _matching(self, event: str, call: ToolCall, effects: Effects) -> list[tuple[Plugin, Hook]]:
        return [
            (plugin, hook)
            for plugin in self.plugins
            for hook in plugin.manifest.hooks
            if hook.event == event and self.policy.covers(_rules_of(hook), call.name, effects)
        ]

    async def _run(self, plugin: Plugin, hook: Hook, fields: Json) -> Answer:
        request = {"version": HOOK_VERSION, "event": hook.event, **self.agent_fields, **fields}
        details = {"plugin": plugin.label, "event": hook.event}
        self.audit("hook.started", sync=True, command=hook.command, **details)
        try:
            async with self.shell() as shell:
                finished = await run_plugin_command(
                    shell, self.outputs, plugin.folder, hook.command, request, hook.timeout
                )
            for refusal in finished.refusals:
                self.emit(Warned(f"During a hook of {plugin.label}: {refusal}."))
            if finished.exit_code:
                ending = "timed out" if finished.timed_out else f"exited {finished.exit_code}"
                output = one_line(finished.output[-500:], 500) or "no output"
                raise ValueError(f"it {ending}: {output}")
            answer = Answer.model_validate(strict_json.parse(finished.output or "{}"))
        except (ValueError, ToolError) as error:
            cause = describe_error(error)
            answer = Answer(decision="deny", reason=f"the hook failed ({cause})")
            self.emit(Warned(f"The {hook.event} hook of {plugin.label} failed: {cause}."))
        self.audit(
            "hook.finished", decision=answer.decision, reason=answer.reason[:1000], **details
        )
        return answer.model_copy(
            update={"reason": self.outputs.fit_to_limit(answer.reason, "hook", 8000)}
        )


class FinishHooks(Frozen):
    """The finish condition that no `finish` hook rejects the work."""

    hooks: Hooks
    describe_work: Callable[[], Awaitable[Json]]
    """Gives the fields of a hook's request: the answer and the changes."""
    rounds: RepairRounds

    async def __call__(self, reply: Reply) -> str | None:
        rejection = await self.hooks.run_finish_hooks(self.describe_work)
        if rejection is None:
            return None
        if not self.rounds.take():
            raise Unverified("hook_refused", one_line(rejection, 600))
        return f"{rejection}\nMend that and answer again."


def _rules_of(hook: Hook) -> list[str]:
    """Return a hook's rules, where a tool such as `apply_patch` stands for its equivalents."""
    return [
        rule
        for written in hook.tools
        for rule in EQUIVALENTS.get(written.removesuffix("(*)"), (written,))
    ]


def _call_fields(call: ToolCall) -> Json:
    arguments = {}
    with suppress(ValueError):
        arguments = json.loads(call.arguments)
    return {"tool": call.name, "arguments": arguments}
