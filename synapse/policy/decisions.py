"""Decides on what a call would do, never on which tool does it, so no tool can skip a check."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from synapse.core.modes import Mode
from synapse.policy.boundary import Boundary, Zone

Verdict = Literal["deny", "ask", "allow"]
_STRICTEST_FIRST: tuple[Verdict, ...] = ("deny", "ask", "allow")


@dataclass(frozen=True)
class Effects:
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    executes: bool = False


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str


def decide(effects: Effects, mode: Mode, boundary: Boundary) -> Decision:
    """The strictest of the decisions on each effect."""
    decisions = [_on_path(path, mode, boundary, writing=False) for path in effects.reads]
    decisions += [_on_path(path, mode, boundary, writing=True) for path in effects.writes]
    if effects.executes:
        where = "in the sandbox" if mode is Mode.AUTO else "on the host"
        decisions.append(Decision("ask" if mode is Mode.ASK else "allow", f"runs {where}"))
    return min(
        decisions,
        key=lambda decision: _STRICTEST_FIRST.index(decision.verdict),
        default=Decision("allow", "touches nothing"),
    )


def _on_path(path: Path, mode: Mode, boundary: Boundary, *, writing: bool) -> Decision:
    match boundary.zone(path):
        case Zone.OUTSIDE:
            return Decision("deny", f"{path} is outside the workspace {boundary.root}")
        case Zone.GIT:
            return Decision("deny", f"{path} belongs to git; read it with git commands")
        case Zone.SECRET:
            verdicts: dict[Mode, Verdict] = {Mode.ASK: "ask", Mode.FULL_ACCESS: "allow"}
            return Decision(verdicts.get(mode, "deny"), f"{path} is a secret file")
        case Zone.READ_ONLY if writing:
            return Decision("deny", f"{path} is read-only in this run")
        case _ if writing:
            return Decision("ask" if mode is Mode.ASK else "allow", "writes in the workspace")
        case _:
            return Decision("allow", "reads in the workspace")
