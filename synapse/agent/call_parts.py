"""The parts of a call: the plain calls that a guard sees, and the outcome of several parts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from synapse.agent.tool import Action, Outcome
from synapse.core.messages import ToolCall
from synapse.policy.decisions import Effects


@dataclass
class CallProgress:
    """How far a call has come."""

    summary: str
    has_started: bool = False
    outcomes: list[Outcome] = field(default_factory=list)
    """The outcome of each part that has ended."""


def plain_calls(call: ToolCall, action: Action) -> list[tuple[ToolCall, Effects]]:
    """Return an action's equivalents with their effects, or the call itself if it has none."""
    calls = [
        (ToolCall(call.id, each.tool, json.dumps(each.arguments)), each.effects)
        for each in action.equivalents()
    ]
    return calls or [(call, action.effects)]


def joined(outcomes: Sequence[Outcome]) -> Outcome:
    """Return the one outcome of a call whose parts ran in order."""
    if len(outcomes) == 1:
        return outcomes[0]
    text = "\n".join(outcome.text for outcome in outcomes)
    diff = "\n".join(outcome.diff for outcome in outcomes if outcome.diff)
    return Outcome(text, all(outcome.ok for outcome in outcomes), diff or None)


def rest_not_run(failed: ToolCall) -> Outcome:
    """Return the note that ends a call's outcome, if a part failed before the last."""
    part = "The patch was not applied" if failed.name == "apply_patch" else "That command failed"
    return Outcome(f"[{part}, so nothing after it was run.]", ok=False)
