"""A session's history of the files: adding a run's edits to it, reading it, and going back."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from synapse.checkpoints import changes
from synapse.checkpoints.changes import BASELINE
from synapse.checkpoints.restore import carry_out, is_at, obstacles
from synapse.config.process_env import ProcessEnv
from synapse.core.events import Emit, Warned
from synapse.core.text import some
from synapse.session.records import EditsRecord, RewindRecord, RunRecord
from synapse.session.sessions import Session
from synapse.store.checkpoint_store import Edits, compose
from synapse.workspace.files import path_of
from synapse.workspace.git import Git
from synapse.workspace.location import find_git, find_root
from synapse.workspace.scan import Exempt


def add(session: Session, name: str, edits: Edits) -> None:
    """The baseline goes last, so that a kill at any point leaves one record or the other."""
    if edits and EditsRecord(name) not in session.state.records:
        session.checkpoints.save_edits(name, edits)
        session.log.write(EditsRecord(name), sync=True)
    session.checkpoints.file(BASELINE).unlink(missing_ok=True)


async def recover(env: ProcessEnv, session: Session, emit: Emit) -> None:
    """Add what a killed run changed, which it could not do itself."""
    run_record = session.state.latest(RunRecord)
    if run_record is None or not session.checkpoints.file(BASELINE).exists():
        return
    program = find_git(env, (find_root(env.cwd), Path(run_record.workspace)))
    exempt = Exempt(() if run_record.safeguards.dry_run else (env.data_dir,), env.streams)
    with tempfile.TemporaryDirectory(dir=session.checkpoints.folder) as folder:

        def git_at(root: Path) -> Git:
            return Git(program, env, root, Path(tempfile.mkdtemp(dir=folder)))

        name, edits, late = await changes.recover(session.checkpoints, exempt, git_at)
    add(session, name, edits)
    if late:
        emit(Warned(f"These changed after the run was killed, and count as yours: {some(late)}."))


def steps(session: Session, start: int, *, dry: bool = False) -> tuple[list[Edits], bool]:
    """The edits from that position of the log on, and whether all of them are still kept."""
    loaded = list(
        map(session.checkpoints.load_edits, session.state.checkpoint_names(start, dry=dry))
    )
    return [edits for edits in loaded if edits is not None], None not in loaded


def carried_over(session: Session, start: int, root: Path, emit: Emit) -> tuple[Edits, list[str]]:
    """What earlier runs did for the prompt at `start`, as far as it is still so in `root`, and
    what the model must be told of the rest.

    A dry run's edits are made again, since `root` is then a fresh copy.
    """
    (real, has_real), (dry, has_dry) = steps(session, start), steps(session, start, dry=True)
    news = [] if has_dry else ["Your earlier changes to the files are gone. Make them again."]
    if not (has_real and has_dry):
        emit(Warned("The checkpoints of this prompt's earlier runs are gone, and do not count."))
    again, _ = compose(dry)
    stuck = obstacles(root, again, session.checkpoints)
    carry_out(root, without(again, stuck), session.checkpoints)
    edits, _ = compose([*real, *dry])
    moved = [name for name, edit in edits.items() if not is_at(path_of(root, name), edit.after)]
    if files := sorted(name for name in moved if edits[name].kind):
        emit(Warned(f"These are not as the agent left them, and count as yours: {some(files)}."))
        news.append(f"These files are not as you left them, so check them: {some(files, 50)}.")
    return without(edits, moved), news


def log_rewind(session: Session, to: int, done: Edits | None, *, conversation: bool) -> None:
    """`done` is None if the files were left alone."""
    name = f"rewind-{len(session.state.records)}" if done else None
    if name and done:
        session.checkpoints.save_edits(name, done)
    session.log.write(RewindRecord(to, conversation, done is not None, name), sync=True)


def without(edits: Edits, names: Iterable[str]) -> Edits:
    left_out = set(names)
    return {name: edit for name, edit in edits.items() if name not in left_out}


def describe(reasons: dict[str, str]) -> str:
    return some([f"{name} ({reason})" for name, reason in sorted(reasons.items())])
