"""A profile's gates: the tool that pauses at one, and what holds the agent to passing them all."""

from collections.abc import Callable, Iterable, Sequence

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.errors import Paused, ToolError, Unverified
from synapse.core.messages import Pending, Reply, ToolCall, ToolResult
from synapse.delegation.profile import NamedGate
from synapse.policy.decisions import Effects, Policy
from synapse.session.log import SessionLog
from synapse.session.records import GateRecord


class GateArguments(Arguments):
    name: str
    summary: str = Field(min_length=1, description="All that they need in order to decide")


class RejectedGates:
    """A gate that a person has rejected holds every agent, or another could do the same work."""

    def __init__(self, log: SessionLog, policy: Policy) -> None:
        self._log = log
        self._policy = policy
        self._latest = {r.name: r for r in log.state.since_prompt() if isinstance(r, GateRecord)}

    def note(self, gate: NamedGate, *, approved: bool) -> None:
        self._latest[gate.name] = answer = GateRecord(gate.name, gate.before, approved)
        self._log.write(answer, sync=True)

    async def before(self, call: ToolCall, effects: Effects) -> str | None:
        for gate in self._standing():
            if call.name != Gates.name and self._policy.covers(gate.before, call.name, effects):
                return f"a person has rejected the gate {gate.name}"
        return None

    async def after(self, call: ToolCall, effects: Effects, outcome: Outcome) -> None:
        return None

    async def are_lifted(self, reply: Reply) -> None:
        if rejected := self._standing():
            raise Unverified("gate_not_passed", f"A person rejected the gate {rejected[0].name}.")

    def _standing(self) -> list[GateRecord]:
        return [gate for gate in self._latest.values() if not gate.approved]


class Gates(Tool[GateArguments]):
    name = "gate"
    arguments = GateArguments

    def __init__(
        self,
        gates: Sequence[NamedGate],
        policy: Policy,
        earlier: Iterable[object],
        is_approved: Callable[[Pending], bool],
        rejected_gates: RejectedGates,
    ) -> None:
        """`earlier` are the records of the work on this prompt. A new one meets each gate anew."""
        heading = "Pause for a person's approval. Each gate must be passed before you answer."
        self.description = "\n".join([heading, *map(_line, gates)])
        told = [r.text for r in earlier if isinstance(r, ToolResult) and r.tool == self.name]
        self._shut = {
            gate.name: gate
            for gate in gates
            if not any(text.startswith(_passed(gate.name)) for text in told)
        }
        self._policy = policy
        self._is_approved = is_approved
        self._rejected_gates = rejected_gates
        self._has_reminded = False

    def plan(self, arguments: GateArguments) -> Action:
        if (gate := self._shut.get(arguments.name)) is None:
            raise ToolError(
                f"Not run: the gates still to pass are: {', '.join(self._shut) or 'none'}."
            )
        pending = Pending("gate", self.name, f"{gate.name}: {gate.ask}", preview=arguments.summary)

        async def run() -> Outcome:
            if not self._is_approved(pending):
                raise Paused(pending)
            self._rejected_gates.note(gate, approved=True)
            del self._shut[gate.name]
            return Outcome(_passed(gate.name))

        return Action(gate.name, Effects(), run)

    async def before(self, call: ToolCall, effects: Effects) -> str | None:
        for gate in self._shut.values():
            if call.name != self.name and self._policy.covers(gate.before, call.name, effects):
                return f"it must wait until the gate {gate.name} has been passed"
        return None

    async def after(self, call: ToolCall, effects: Effects, outcome: Outcome) -> None:
        return None

    async def are_passed(self, reply: Reply) -> str | None:
        if not (names := ", ".join(self._shut)):
            return None
        if self._has_reminded:
            raise Unverified("gate_not_passed", f"The agent answered without passing: {names}.")
        self._has_reminded = True
        return f"You cannot finish before a person has approved: {names}. Call gate, or give_up."


def _passed(name: str) -> str:
    return f"The gate {name} is passed."


def _line(gate: NamedGate) -> str:
    before = f" It comes before {', '.join(gate.before)}." if gate.before else ""
    return f"- {gate.name}: {gate.ask}{before}"
