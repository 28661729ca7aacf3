"""What becomes of a run's changes: they are listed and saved, made a patch, or rolled back."""

import os
from contextlib import suppress
from pathlib import Path

from synapse.checkpoints import history
from synapse.checkpoints.changes import changes_of, printable_name
from synapse.checkpoints.handover import hand_over
from synapse.checkpoints.patch import make_patch
from synapse.checkpoints.restore import apply_edits, find_conflicts, move_back, reversed_edits
from synapse.core.errors import SynapseError
from synapse.core.events import Warned
from synapse.core.text import first_few
from synapse.runtime.context import RunContext
from synapse.session.records import AppliedRecord, CommitRecord
from synapse.store.checkpoint_store import Edits, compose
from synapse.store.files import remove_tree
from synapse.workspace.commits import commits_since_start, unreachable
from synapse.workspace.files import absolute_path
from synapse.workspace.git import GitError
from synapse.workspace.scan import IGNORE_FILE

_MAX_JUDGES_NAMED = 1000

_Reasons = dict[str, str]
"""Why each of some files could not be restored."""


class RunChanges:
    """The changes for the current prompt: this run's, on top of those of earlier runs."""

    def __init__(self, run: RunContext) -> None:
        self.is_saved = False
        """Whether `save_checkpoint` has stored them. `patch` and `roll_back` need that."""
        self.own_edits: Edits = {}
        """The edits of this run alone."""
        self._edits: Edits = {}
        self._run = run
        self._session = run.session
        self._tracker = run.tracker

    async def save_checkpoint(self) -> None:
        """List the changes in the result, and store them as a checkpoint."""
        tracker = self._tracker
        try:
            self.own_edits = await tracker.edits(keep=True)
        finally:
            tracker.stop()
        self._edits, _ = compose([tracker.earlier_edits, self.own_edits])
        original = self._run.workspace.original
        self._run.result.update(changes=changes_of(self._edits, original.config.root))
        history.record_edits(self._session, tracker.name, self.own_edits)
        self.is_saved = True
        moves = [f"{self._name(old)} to {self._name(new)}" for old, new in tracker.moves.items()]
        if moves:
            self._warn(
                f"The run moved ignored files, which count as no change: {first_few(moves)}."
            )

    async def list_commits(self) -> None:
        """Put the commits that were made for this prompt in the result."""
        run = self._run
        records = self._session.state.since_prompt()
        recorded = [record for record in records if isinstance(record, CommitRecord)]
        git = run.workspace.git
        dropped: set[str] = set()  # An amended commit, for example.
        for name in {record.root for record in recorded}:
            ids = [record.id for record in recorded if record.root == name]
            with suppress(GitError):
                root = absolute_path(git.root, name)
                dropped |= await unreachable(git, root, ids, run.held_commits)
        commits = [record.id for record in recorded if record.id not in dropped]
        if self._tracker.has_begun and git.repository and not run.config.sandboxes_commands:
            with suppress(GitError):  # A command on the host can commit, or damage the repository.
                if await git.head_has_moved():
                    commits += await commits_since_start(git, git.repository.commit)
        run.result.update(commits=tuple(dict.fromkeys(commits)))

    def warn_of_changed_judges(self) -> None:
        """Name the changed files that decide whether the run's checks pass."""
        workspace = self._run.workspace.original
        config = workspace.config
        if not (self._edits and (config.checks or config.strict)):
            return
        from synapse.checkpoints.work import Work
        from synapse.verify.judged_work import JudgedWork

        work = Work(self._edits, self._session.checkpoints, config.root, self._tracker.root)
        commands = (*config.options.setup, *config.checks)
        judges = JudgedWork(work, commands, workspace.env.cwd, config.roots).judges
        if names := [printable_name(judge.name) for judge in judges]:
            listed = first_few(names, _MAX_JUDGES_NAMED)
            self._warn(f"The run changed tests, or what runs them: {listed}.")

    async def apply_attempt(self) -> None:
        """Make a verified attempt's edits and commits in the user's real workspace."""
        run = self._run
        steps, _ = history.load_edits_since(self._session, self._prompt_position(), dry=True)
        edits = {name: edit for name, edit in compose(steps)[0].items() if name in self._edits}
        name = f"{self._tracker.name}-applied"
        checkpoints = self._session.checkpoints
        checkpoints.save_edits(name, edits)
        original = run.workspace.original
        held = run.held_commits
        run.audit("attempt.applying", sync=True, files=len(edits))
        await hand_over(original.env, original.git, edits, checkpoints, held)
        self._session.log.write(AppliedRecord(name), sync=True)
        if held:
            remove_tree(held.folder)

    async def patch(self) -> bytes:
        """Return the changes in the workspace's root as a patch for `git apply`."""
        _, is_complete = history.load_edits_since(self._session, self._prompt_position())
        if not is_complete:
            raise SynapseError(
                "patch_incomplete",
                "No patch was written: the checkpoints of this prompt's earlier runs are gone.",
                hint="The files hold the work: use git diff.",
            )
        edits = self._edits
        outside = [name for name, edit in edits.items() if edit.kind and name.startswith("../")]
        if outside:
            self._warn(f"The patch leaves out what is in added directories: {first_few(outside)}.")
        git = self._run.workspace.git
        inside = history.without(edits, outside)
        patch = await make_patch(inside, git, self._session.checkpoints, self._warn)
        redact = self._run.result.redact
        if redact.redact_bytes(patch) != patch:
            self._warn("The patch holds the value of a secret. Check it before you share it.")
        return patch

    async def roll_back(self) -> None:
        """Put the files back to before the prompt. This is logged as a rewind, for undoing."""
        unmoved = move_back(self._tracker.moves)
        undone, failed = self._undo(self._edits)
        for old, new in unmoved.items():
            failed[self._name(old)] = f"now at {self._name(new)}"
        if any(Path(name).name == IGNORE_FILE for name in undone):
            also_undone, also_failed = await self._undo_ignored(undone, failed)
            undone = {**undone, **also_undone}
            failed |= also_failed
        if undone:
            history.log_rewind(self._session, self._prompt_position(), undone, conversation=False)
        self._run.result.update(rolled_back=not failed)
        if failed:
            self._warn(f"These could not be rolled back: {history.format_reasons(failed)}.")
        try:
            await self._run.shell_git.roll_back()
        except OSError as error:
            self._warn(f"git's HEAD and index could not be rolled back: {error}.")
        if await self._run.workspace.git.head_has_moved():
            self._warn("The run's commits stay: a rollback changes files, and never git's refs.")

    async def _undo_ignored(self, undone: Edits, failed: _Reasons) -> tuple[Edits, _Reasons]:
        """Remove the files that the run hid behind ignore rules, now that those are undone."""
        edits = await self._tracker.edits(keep=True)
        restored = [name for name, edit in undone.items() if edit.after]
        added = {name: edit for name, edit in edits.items() if not edit.before}
        hidden = history.without(added, [*failed, *restored])
        history.record_edits(
            self._session, f"{self._tracker.name}-hidden", history.without(hidden, undone)
        )
        return self._undo(hidden)

    def _undo(self, edits: Edits) -> tuple[Edits, _Reasons]:
        """Reverse edits. Return the reversals that were made, and why the others were not."""
        root = self._tracker.root
        checkpoints = self._session.checkpoints
        reversals = reversed_edits(edits)
        failed = find_conflicts(root, reversals, checkpoints)
        failed |= apply_edits(root, history.without(reversals, failed), checkpoints)
        return history.without(reversals, failed), failed

    def _prompt_position(self) -> int:
        prompt = self._session.state.current_prompt()
        assert prompt is not None, "the run is in the log"
        return prompt[0]

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._tracker.root)

    def _warn(self, message: str) -> None:
        self._run.emit(Warned(message))
