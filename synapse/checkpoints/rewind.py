"""`session rewind`: the files, the conversation or both, back to before a prompt."""

from pathlib import Path

from synapse.checkpoints import history
from synapse.checkpoints.changes import changes_of
from synapse.checkpoints.restore import CHANGED, carry_out, obstacles, reversed_edits
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError, SynapseError
from synapse.core.events import Emit, Warned
from synapse.core.frozen import Frozen
from synapse.core.result import Change
from synapse.session.records import RewindRecord, RunRecord
from synapse.session.sessions import Session
from synapse.session.state import SessionState, Side
from synapse.store.checkpoint_store import Edits, compose


class Target(Frozen):
    position: int
    sides: tuple[Side, ...]
    prompt: int | None
    """Its number, or None to undo a rewind."""


def before_prompt(state: SessionState, number: int | None, sides: tuple[Side, ...]) -> Target:
    """By default the newest that is not rewound yet."""
    prompts = state.prompt_positions()
    if number is None:
        standing = {at for side in sides for at in state.active_positions(side)}
        numbers = [number for number, at in enumerate(prompts, start=1) if at in standing]
        if not numbers:
            hint = "To undo the last rewind, give --undo."
            raise InvalidError("usage", "The session is rewound to its start.", hint=hint)
        number = numbers[-1]
    if number > len(prompts):
        message = f"There is no prompt {number}: the last is {len(prompts)}."
        raise InvalidError("usage", message, hint="`synapse session show` numbers them.")
    return Target(prompts[number - 1], sides, number)


def before_last_rewind(state: SessionState) -> Target:
    for at, record in reversed(list(enumerate(state.records))):
        if isinstance(record, RunRecord):
            break
        if isinstance(record, RewindRecord):
            sides: tuple[Side, ...] = ("files", "conversation")
            return Target(at, tuple(side for side in sides if getattr(record, side)), None)
    raise InvalidError("usage", "Nothing has been rewound or rolled back since the last run.")


async def rewind(
    env: ProcessEnv, session: Session, target: Target, emit: Emit, *, skip_changed: bool
) -> tuple[Change, ...]:
    """Returns what it did to the files. If any cannot be put back, none is touched."""
    await history.recover(env, session, emit)
    run_record = session.state.latest(RunRecord)
    root = Path(run_record.workspace if run_record else env.cwd)
    edits = (
        _plan(session, root, target.position, skip_changed, emit)
        if "files" in target.sides
        else None
    )
    session.audit(env).record(
        "session.rewound", sync=True, prompt=target.prompt, sides=target.sides
    )
    if failures := carry_out(root, edits or {}, session.checkpoints):
        raise SynapseError(
            "io",
            f"The rewind is not finished: {history.describe(failures)}.",
            hint="Mend that, and give the same command again.",
        )
    history.log_rewind(session, target.position, edits, conversation="conversation" in target.sides)
    session.prune_checkpoints(env)
    return changes_of(edits or {}, root)


def _plan(session: Session, root: Path, start: int, skip_changed: bool, emit: Emit) -> Edits:
    steps, is_whole = history.steps(session, start)
    if not is_whole:
        raise SynapseError(
            "no_checkpoint",
            "This session's checkpoints are gone: they made room for newer ones, or were deleted.",
            hint="--conversation still works. SYNAPSE_CHECKPOINT_MAX_MB sets the room.",
        )
    places = {r.workspace for r in session.state.records[start:] if isinstance(r, RunRecord)}
    if steps and len(places) > 1:
        raise SynapseError(
            "workspace",
            f"These runs worked in several workspaces: {', '.join(sorted(places))}.",
            hint="Rewind to a prompt after the move, or give --conversation.",
        )
    if steps and not root.is_dir():
        raise SynapseError("workspace", f"The session's workspace {root} is gone.")
    made, shared = compose(steps)
    edits = reversed_edits(made)
    stuck = obstacles(root, edits, session.checkpoints) | dict.fromkeys(shared, CHANGED)
    if stuck and not skip_changed:
        raise SynapseError(
            "conflict",
            f"Nothing was rewound, because of {history.describe(stuck)}.",
            hint="Give --skip-changed to leave those as they are and rewind the rest.",
        )
    if stuck:
        emit(Warned(f"Left as they are: {history.describe(stuck)}."))
    return history.without(edits, stuck)
