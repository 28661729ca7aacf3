"""Puts objections into words: for the model, and as the error that ends a run."""

from collections.abc import Sequence

from synapse.agent.rounds import RepairRounds
from synapse.core.errors import Unverified
from synapse.core.tags import escape_tags, tagged
from synapse.core.text import format_count
from synapse.sandbox.diagnosis import Diagnosis
from synapse.verify import checks
from synapse.verify.strict.doubts import Objection


def describe_start(objections: Sequence[Objection]) -> str:
    """Tell the model how the checks ended before it began."""
    if not objections:
        return "The checks pass before your work."
    return "\n\n".join(["Before your work:", *map(_with_output, objections)])


def repair_request(objections: Sequence[Objection], masked_note: str, rounds: RepairRounds) -> str:
    """Tell the model why its work is not verified, and what to do."""
    parts = [_with_output(objection) for objection in objections]
    parts += dict.fromkeys(objection.advice for objection in objections)
    return checks.repair_request(parts, masked_note, rounds)


def unverified(objections: Sequence[Objection], diagnosis: Diagnosis) -> Unverified:
    """Return the error for work that stays in doubt."""
    first, *others = objections
    message = first.message
    if others:
        message += f" The result has {format_count(len(others), 'more doubt')}."
    hint = diagnosis.with_causes(first.hint, [each.explanation for each in objections])
    return Unverified("check_failed", message, hint=hint)


def _with_output(objection: Objection) -> str:
    lines = [escape_tags(objection.message)]
    if objection.output.strip():
        lines.append(tagged("output", objection.output.rstrip()))
    lines += map(escape_tags, objection.explanation.lines)
    return "\n".join(lines)
