"""Gates: the points at which a profile makes the run wait for a person."""

from synapse.agent.pipeline import Guard
from synapse.core.messages import Pending
from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext


def gates(agent: AgentContext) -> Capability:
    """Refuse the calls behind a closed or rejected gate, and make the agent pass its own gates."""
    run = agent.run
    rejected: list[Guard] = []
    if run.config.extensions.has_subagents:
        rejected.append(run.rejected_gates)
    if not agent.profile.gates:
        return Capability(guards=[*rejected, *agent.gates])
    from synapse.delegation.gates import Gates

    def is_approved(question: Pending) -> bool:
        if not run.models.is_live:
            return True  # A replay makes only those calls of `gate` that a person approved.
        return agent.resume is not None and agent.resume.approves(question)

    records = agent.log.state.since_prompt()
    own = Gates(agent.profile.gates, agent.policy, records, is_approved, run.rejected_gates)
    agent.gates.append(own)
    return Capability(
        required_tools=[own],
        guards=[*rejected, *agent.gates],
        finish={Stage.GATES: own.require_passed},
    )


def no_rejected_gates(agent: AgentContext) -> Capability:
    """Fail the run if a person has rejected the gate of a sub-agent."""
    run = agent.run
    if not run.config.extensions.has_subagents:
        return Capability()
    return Capability(finish={Stage.REJECTED_GATES: run.rejected_gates.require_none})
