"""Sub-agents: the `delegate` tool, their role, and their claims on files."""

from pathlib import Path

from synapse import delegation
from synapse.delegation.profile import Profile
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext

MAX_DEPTH = 2
"""The most levels of sub-agents below the main agent."""


def delegate(context: AgentContext) -> Capability:
    """Let the model hand a task to a sub-agent."""
    candidates = context.config.extensions.delegates
    profiles = {profile.name: profile for profile in candidates if _may_start(context, profile)}
    if not profiles or context.depth >= MAX_DEPTH:
        return Capability()
    from synapse.delegation.delegate import Delegate
    from synapse.runtime.subagents import Subagents

    # A replay waits for each sub-agent, so that its replies come in the recorded order.
    always_wait = not context.run.models.is_live
    tool = Delegate(profiles, Subagents(context), context.jobs, always_wait=always_wait)
    return Capability(tools=[tool])


def subagent_role(context: AgentContext) -> Capability:
    """Tell the model that it works for another agent."""
    text = Path(delegation.__file__).with_name("child.md").read_text("utf-8")
    return Capability(role=text.strip())


def file_claims(context: AgentContext) -> Capability:
    """Keep the agent from overwriting the work of another, in a run that can have several."""
    extensions = context.run.config.extensions
    return Capability(guards=[context.claim_guard] if extensions.has_subagents else [])


def _may_start(context: AgentContext, profile: Profile) -> bool:
    run = context.run
    if profile.gates and not run.models.can_resume(run.session):
        return False
    callers = (context.profile, *context.parent_profiles)
    is_listed = all(caller.may_delegate_to(profile.name) for caller in callers)
    return is_listed and context.policy.may_use("delegate", profile.name)
