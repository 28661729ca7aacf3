"""Checks: the commands of `--check`, of the project and of a profile."""

from synapse.agent.rounds import RepairRounds
from synapse.core.errors import Blocked
from synapse.core.frozen import Frozen
from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext
from synapse.sandbox.shell import Shell
from synapse.verify.checks import CheckEnvironment, Checks


def final_checks(agent: AgentContext) -> Capability:
    """Run the checks when the model answers, with everything else in the run paused."""
    return _checks(agent, _CheckShells(agent, pauses_others=True))


def checks(agent: AgentContext) -> Capability:
    """Run the checks when the model answers, while the agents beside it keep working."""
    return _checks(agent, _CheckShells(agent, pauses_others=False))


class _CheckShells(Frozen):
    """The `CheckEnvironment` of one agent."""

    agent: AgentContext
    pauses_others: bool

    async def new_shell(self) -> Shell:
        agent = self.agent
        if agent.shells.check_backend is None:
            raise Blocked("no_sandbox", "The checks need a sandbox, and this run has none.")
        await agent.run.snapshot.take()
        if self.pauses_others:  # Or a background job could change files under the check.
            await agent.run.shells.pause()
        return Shell(agent.shells.check_backend, agent.outputs)

    async def masked_files(self) -> list[str]:
        agent = self.agent
        backends = agent.run.shells.backends
        if not (backends.sandbox or agent.is_restricted):
            return []
        sensitive = await agent.workspace.path_scan.initial()
        root = agent.workspace.boundary.root
        return sorted(str(path).removeprefix(f"{root}/") for path in sensitive.secrets)


def _checks(agent: AgentContext, environment: CheckEnvironment) -> Capability:
    config = agent.config
    advisory = [check for check in agent.profile.advisory_checks if check not in config.checks]
    condition = Checks(
        commands=config.checks,
        advisory_commands=advisory,
        prelude=_prelude(agent),
        rounds=RepairRounds(config.check_rounds),
        timeout=config.check_timeout,
        environment=environment,
        audit=agent.audit,
        emit=agent.emit,
    )
    return Capability(finish={Stage.CHECKS: condition})


def _prelude(agent: AgentContext) -> str:
    """Return the shell code with which the checks of a plugin's profile find its scripts."""
    if agent.profile.plugin is None:
        return ""
    from synapse.plugins.exchange import environment_prelude

    return environment_prelude(agent.profile.plugin)
