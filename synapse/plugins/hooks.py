"""Plugins' hooks, as a guard on each call and a finish condition. One that fails counts as a no."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Literal

from synapse.agent.tool import Outcome
from synapse.config.settings import Section, problem_of
from synapse.core import strict_json
from synapse.core.errors import ToolError, Unverified
from synapse.core.events import Emit, Warned
from synapse.core.messages import Json, Reply, ToolCall
from synapse.core.text import one_line
from synapse.plugins.exchange import exchange
from synapse.plugins.manifest import Hook, Plugin
from synapse.policy.decisions import Effects, Policy
from synapse.sandbox.shell import Shell
from synapse.store.audit import Recorder
from synapse.store.outputs import Outputs

HOOK_VERSION = 1


class Answer(Section):
    decision: Literal["allow", "deny"] = "allow"
    reason: str = ""


@dataclass
class Hooks:
    plugins: Sequence[Plugin]
    policy: Policy
    shell: Callable[[], AbstractAsyncContextManager[Shell]]
    """One that the model cannot have prepared."""
    outputs: Outputs
    who: Json
    """The agent and its profile, as a hook is told them."""
    audit: Recorder
    emit: Emit

    async def before(self, call: ToolCall, effects: Effects) -> str | None:
        for plugin, hook in self._on("before_tool", call, effects):
            answer = await self._run(plugin, hook, _about(call))
            if answer.decision == "deny":
                return f"a hook of {plugin.manifest.name} says no: {one_line(answer.reason, 2000)}"
        return None

    async def after(self, call: ToolCall, effects: Effects, outcome: Outcome) -> str:
        notes = []
        for plugin, hook in self._on("after_tool", call, effects):
            request = _about(call) | {"ok": outcome.ok, "output": outcome.text}
            if reason := (await self._run(plugin, hook, request)).reason:
                notes.append(f"{plugin.manifest.name}: {reason}")
        return "\n".join(notes)

    async def objection(self, about: Callable[[], Awaitable[Json]]) -> str | None:
        for plugin in self.plugins:
            for hook in (hook for hook in plugin.manifest.hooks if hook.event == "finish"):
                if (answer := await self._run(plugin, hook, await about())).decision == "deny":
                    return f"A hook of {plugin.manifest.name} rejects the work: {answer.reason}"
        return None

    def _on(self, event: str, call: ToolCall, effects: Effects) -> list[tuple[Plugin, Hook]]:
        return [
            (plugin, hook)
            for plugin in self.plugins
            for hook in plugin.manifest.hooks
            if hook.event == event and self.policy.covers(hook.tools, call.name, effects)
        ]

    async def _run(self, plugin: Plugin, hook: Hook, about: Json) -> Answer:
        request = {"version": HOOK_VERSION, "event": hook.event, **self.who, **about}
        facts = {"plugin": plugin.label, "event": hook.event}
        self.audit("hook.started", sync=True, command=hook.command, **facts)
        try:
            async with self.shell() as shell:
                ran = await exchange(
                    shell, self.outputs, plugin.folder, hook.command, request, hook.timeout
                )
            for refusal in ran.refusals:
                self.emit(Warned(f"During a hook of {plugin.label}: {refusal}."))
            if ran.exit_code:
                ending = "timed out" if ran.timed_out else f"exited {ran.exit_code}"
                raise ValueError(f"it {ending}: {one_line(ran.output[-500:], 500) or 'no output'}")
            answer = Answer.model_validate(strict_json.parse(ran.output or "{}"))
        except (ValueError, ToolError) as error:
            cause = problem_of(error)
            answer = Answer(decision="deny", reason=f"the hook failed ({cause})")
            self.emit(Warned(f"The {hook.event} hook of {plugin.label} failed: {cause}."))
        self.audit("hook.finished", decision=answer.decision, reason=answer.reason[:1000], **facts)
        return answer.model_copy(update={"reason": self.outputs.bound(answer.reason, "hook", 8000)})


@dataclass
class FinishHooks:
    hooks: Hooks
    about: Callable[[], Awaitable[Json]]
    rounds: int

    async def __call__(self, reply: Reply) -> str | None:
        if (objection := await self.hooks.objection(self.about)) is None:
            return None
        if self.rounds == 0:
            raise Unverified("hook_refused", one_line(objection, 600))
        self.rounds -= 1
        return f"{objection}\nMend that and answer again, or call give_up."


def _about(call: ToolCall) -> Json:
    arguments = {}
    with suppress(ValueError):
        arguments = json.loads(call.arguments)
    return {"tool": call.name, "arguments": arguments}
