"""Turns policy's decision into yes or no, asking a person where the mode says to."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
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
class PausingApprover:
    """The approver that ends the run, for a person to answer later."""

    approved: Pending | None = None
    """What they have agreed to. A call that differs from it in anything is asked about anew."""
    waiting: Pending | None = None
    """What the session had paused at, whatever they said to it."""

    async def __call__(self, question: Pending) -> Answer:
        if self.waiting and question.call_id in self.waiting.via and question.tool == "delegate":
            return "once"  # It was allowed then, and only leads back to the call that waits.
        approved, self.approved, self.waiting = self.approved, None, None
        if approved and question == replace(approved, agents=(), via=()):
            return "once"
        raise Paused(question)


@dataclass
class _SharedApprovals:
    """What all the agents of a run have in common."""

    one_at_a_time: asyncio.Lock
    trusted: bool = False
    unanswered: Blocked | None = None


class Authority:
    def __init__(
        self, policy: Policy, approver: Approver | None, cwd: Path, emit: Emit, redact: Redactor
    ) -> None:
        self._cwd = cwd
        self._redact = redact
        self._policy = policy
        self._approver = approver
        self._emit = emit
        self._standing = _SharedApprovals(asyncio.Lock())

    def for_child(self, policy: Policy, *, can_pause: bool) -> "Authority":
        child = copy(self)
        child._policy = policy
        child._approver = None if self.may_pause and not can_pause else self._approver
        return child

    @property
    def can_ask(self) -> bool:
        return self._approver is not None

    @property
    def may_pause(self) -> bool:
        return isinstance(self._approver, PausingApprover)

    @property
    def unanswered(self) -> Blocked | None:
        """Set once a call has needed an approval that nobody could give."""
        return self._standing.unanswered

    @property
    def mode(self) -> Mode:
        return Mode.FULL_ACCESS if self._standing.trusted else self._policy.mode

    def could_allow(self, tool: str) -> bool:
        """Whether any call of a tool that always needs approval in `ask` could get through."""
        is_allowed = any(rule.names(tool) for rule in self._policy.rules.allow)
        return self.mode is not Mode.ASK or self.can_ask or is_allowed

    async def decide(self, call: ToolCall, action: Action) -> Decision:
        """A decision whose verdict is `allow` or `deny`."""
        standing = self._standing
        async with standing.one_at_a_time:
            policy = replace(self._policy, trusted=True) if standing.trusted else self._policy
            decision = policy.decide(call.name, action.effects)
            if decision.verdict != "ask":
                return decision
            if self._approver is None:
                standing.unanswered = standing.unanswered or _needs_approval(call.name, action)
                return Decision("deny", "it needs approval, and nobody is there to give it")
            answer = await self._approver(self._question(call, action, decision.reason))
            if answer == "deny":
                return Decision("deny", "the user said no")
            if answer == "once":
                return Decision("allow", "the user approved it")
            standing.trusted = True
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
