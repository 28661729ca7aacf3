"""Turns policy's decision into yes or no, asking a person where the mode says to."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from synapse.agent.tool import Action
from synapse.core.errors import Blocked, Paused
from synapse.core.events import Emit, Warned
from synapse.core.messages import Pending, ToolCall
from synapse.core.modes import Mode
from synapse.core.redaction import Redactor
from synapse.core.text import one_line
from synapse.policy.decisions import Decision, Policy

FULL_ACCESS_WARNING = "Full access: commands run on this machine, with no sandbox and no approval."

Answer = Literal["once", "deny", "full-access"]


Approver = Callable[[Pending], Awaitable[Answer]]


@dataclass
class Gate:
    """The approver that ends the run, for a person to answer later."""

    approved: Pending | None = None
    """What they have agreed to. A call that differs from it in anything is asked about anew."""

    async def __call__(self, question: Pending) -> Answer:
        approved, self.approved = self.approved, None
        if question == approved:
            return "once"
        raise Paused(question)


class Authority:
    def __init__(
        self, policy: Policy, approver: Approver | None, cwd: Path, emit: Emit, redact: Redactor
    ) -> None:
        self.may_pause = isinstance(approver, Gate)
        self._cwd = cwd
        self._redact = redact
        self._policy = policy
        self.unanswered: Blocked | None = None
        """Set once a call has needed an approval that nobody could give."""
        self._approver = approver
        self._emit = emit
        self._one_at_a_time = asyncio.Lock()

    @property
    def mode(self) -> Mode:
        return Mode.FULL_ACCESS if self._policy.trusted else self._policy.mode

    def could_allow(self, tool: str) -> bool:
        """Whether any call of a tool that always needs approval in `ask` could get through."""
        is_allowed = any(rule.names(tool) for rule in self._policy.rules.allow)
        return self.mode is not Mode.ASK or self._approver is not None or is_allowed

    async def decide(self, call: ToolCall, action: Action) -> Decision:
        """A decision whose verdict is `allow` or `deny`."""
        async with self._one_at_a_time:
            decision = self._policy.decide(call.name, action.effects)
            if decision.verdict != "ask":
                return decision
            if self._approver is None:
                self.unanswered = self.unanswered or _needs_approval(call.name, action)
                return Decision("deny", "it needs approval, and nobody is there to give it")
            answer = await self._approver(self._question(call, action, decision.reason))
            if answer == "deny":
                return Decision("deny", "the user said no")
            if answer == "once":
                return Decision("allow", "the user approved it")
            self._policy = replace(self._policy, trusted=True)
            self._emit(Warned(FULL_ACCESS_WARNING))
            return Decision("allow", "the user gave full access for this run")

    def _question(self, call: ToolCall, action: Action, reason: str) -> Pending:
        effects = action.effects
        paths = (*effects.reads, *effects.writes, *([self._cwd] if effects.command else ()))
        question = Pending(
            "approval",
            call.name,
            action.summary,
            call.id,
            call.arguments,
            reason,
            action.preview() if action.preview else None,
            tuple(map(str, paths)),
        )
        return self._redact(question)


def _needs_approval(tool: str, action: Action) -> Blocked:
    return Blocked(
        "needs_approval",
        f"{tool} ({one_line(action.summary, 80)}) needed approval, and nobody was there to ask.",
        hint="Use --permission-mode auto to work in a sandbox, or --read-only to only look.",
    )
