"""Gates: the points at which a profile makes the run wait for a person."""

from synapse.agent.pipeline import Guard
from synapse.core.messages import Pending
from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext


def gates(context: AgentContext) -> Capability:
    """Refuse the calls behind a closed or rejected gate, and make the agent pass its own gates."""
    run = context.run
    rejected: list[Guard] = []
    if run.config.extensions.has_subagents:
        rejected.append(run.rejected_gates)
    if not context.profile.gates:
        return Capability(guards=[*rejected, *context.gates])
    from synapse.delegation.gates import Gates

    def is_approved(question: Pending) -> bool:
        if not run.models.is_live:
            return True  # A replay makes only those calls of `gate` that a person approved.
        return context.resume is not None and context.resume.approves(question)

    records = context.log.state.since_prompt()
    own = Gates(context.profile.gates, context.policy, records, is_approved, run.rejected_gates)
    context.gates.append(own)  # Its sub-agents copy this list, so the gates bind them too.
    return Capability(
        required_tools=[own],
        guards=[*rejected, *context.gates],
        finish_conditions={Stage.GATES: own.require_passed},
    )


def no_rejected_gates(context: AgentContext) -> Capability:
    """Fail the run if a person has rejected the gate of a sub-agent."""
    run = context.run
    if not run.config.extensions.has_subagents:
        return Capability()
    return Capability(finish_conditions={Stage.REJECTED_GATES: run.rejected_gates.require_none})
