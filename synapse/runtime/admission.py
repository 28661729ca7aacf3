"""Whether a run may take up its session as it was asked to, and on which terms."""

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.events import Emit, Warned
from synapse.runtime import safeguards
from synapse.runtime.config import RunConfig, resolve_run_config
from synapse.runtime.options import RunOptions
from synapse.runtime.resume import ResumePlan
from synapse.session.records import RunRecord
from synapse.session.state import SessionState


def as_before(
    env: ProcessEnv, options: RunOptions, state: SessionState, emit: Emit
) -> tuple[RunOptions, RunConfig]:
    """A prompt that is gone on with keeps the safeguards that it began with."""
    kept = state.active(RunRecord)[-1].safeguards
    if kept.dry_run and not options.dry_run:
        emit(Warned("This goes on as a dry run. A new prompt would be a real one."))
    options = safeguards.of_the_prompt(options, kept)
    config = resolve_run_config(env, options)
    return options, config


def admit(
    config: RunConfig, opening: ResumePlan, state: SessionState, emit: Emit, *, can_resume: bool
) -> None:
    extensions = config.extensions
    for warning in extensions.warnings:
        emit(Warned(warning))
    extensions.refuse_other_pins(state)
    if opening.continued:
        extensions.refuse_other_demands(state)
    if extensions.profile.gates and not can_resume:
        message = f"{extensions.profile.name} has a gate, and --ephemeral keeps nothing to resume."
        raise InvalidError("usage", message, hint="Leave that flag out.")
    if opening.pending and state.active(RunRecord)[-1].safeguards.dry_run and not config.dry_run:
        emit(Warned("A dry run was waiting, and this new prompt changes the real files."))
