"""`Verifier`: runs a strict run's checks on each tree that matters, and finds the doubts."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Protocol

from synapse.checkpoints.work import Selection
from synapse.core.events import CheckedTree
from synapse.core.result import ChangeKind
from synapse.verify.judged_work import JudgedWork
from synapse.verify.lock_files import changed_lock_files
from synapse.verify.strict import counts, doubts
from synapse.verify.strict.check_sets import CheckSet, CheckSetRunner, CommandRun
from synapse.verify.strict.doubts import Objection
from synapse.verify.strict.prove import fails_by_new_test


class History(Protocol):
    """What a verifier needs to know of the run and its session."""

    def changed_ignored(self) -> list[str]:
        """Return the names of the ignored files and folders that the model has changed."""

    async def uncommitted(self, names: Collection[str]) -> dict[str, ChangeKind]:
        """Return how the changed `names` differ from the run's last commit, if it made any."""

    def has_failed(self, digest: str) -> bool:
        """Say whether a failure with this digest was noted."""

    def note_failure(self, digest: str) -> None:
        """Note a failure, for the rest of the session."""


class Verifier:
    """Decides whether some work is verified. Call `run_before` first."""

    def __init__(
        self, commands: Sequence[str], runner: CheckSetRunner, history: History, *, prove: bool
    ) -> None:
        self.before = CheckSet()
        """What the checks gave before any work was done."""
        self.latest = CheckSet()
        """What they last gave on all of the work."""
        self._baseline = CheckSet()
        """The runs whose tests the work must still have."""
        self._commands = commands
        self._runner = runner
        self._history = history
        self._must_prove = prove

    async def run_before(self, judged: JudgedWork, deadline: float | None) -> list[Objection]:
        """Run the checks without any of the work. Return why that does not pass, if it does not.

        A check that hangs is stopped well before the run's `deadline`, so that it can be repaired.
        """
        selection = judged.work.select(())
        runner = replace(self._runner, deadline=deadline)
        self.before = await self._run("before", selection, runner)
        self.latest = self.before
        self._baseline = self.before
        return self._objections(self.before, selection, judged)

    async def verify(self, judged: JudgedWork) -> list[Objection]:
        """Return the reasons to doubt the work. With none, it is verified."""
        whole = judged.whole()
        self.latest = await self._run("patched", whole)
        self._baseline = await self._find_baseline(judged)
        if objections := self._objections(self.latest, whole, judged):
            return objections
        objections += await self._judge_objections(judged)
        objections += self._lock_file_objections(judged)
        objections += await self._commit_objections(judged)
        if self._must_prove and not objections:
            objections += await self._proof_objections(judged)
        return objections

    async def _find_baseline(self, judged: JudgedWork) -> CheckSet:
        """Return the first runs, less the tests that `--may-edit` let the work remove."""
        can_remove_tests = any(map(judged.work.before.exists, judged.editable))
        if self.latest.passed and can_remove_tests and counts.lost_tests(self.before, self.latest):
            edited = await self._run("only_may_edit", judged.only_editable())
            return counts.baseline_after_edits(self.before, edited, self.latest)
        return self.before

    async def _judge_objections(self, judged: JudgedWork) -> list[Objection]:
        """Require that the checks pass as well with the judges as they were."""
        names = [judge.name for judge in judged.guarded]
        if not names:
            return []
        selection = judged.without_judges()
        checks = await self._run("without_judges", selection)
        objections = self._objections(checks, selection, judged, is_whole=False)
        return [doubts.needs_judges(objection, names) for objection in objections]

    def _lock_file_objections(self, judged: JudgedWork) -> list[Objection]:
        """Require that a lock file names the packages that the checks ran with."""
        if self._runner.setup:
            return []
        work = judged.work
        changes = changed_lock_files(
            work.names, work.before, work.after, self._commands, judged.cwd_name
        )
        return [doubts.lock_file_changed(change) for change in changes]

    async def _commit_objections(self, judged: JudgedWork) -> list[Objection]:
        """Require that a commit holds what was checked, or lacks only files that no check needs."""
        work = judged.work
        kinds = await self._history.uncommitted(work.names)
        if not kinds:
            return []
        if differing := sorted(name for name, kind in kinds.items() if kind != "added"):
            return [doubts.commit_differs(differing)]
        selection = work.select(set(work.names) - kinds.keys())
        if self._objections(await self._run("committed", selection), selection, judged):
            return [doubts.commit_differs(sorted(kinds))]
        return []

    async def _proof_objections(self, judged: JudgedWork) -> list[Objection]:
        """Require that a new or changed test fails without the rest of the work."""
        work = judged.work
        changed_tests = [judge.name for judge in judged.judges if judge.is_test]
        tests = [name for name in changed_tests if work.after.exists(name)]
        tests += judged.inline_tests
        if not tests:
            return [doubts.not_proved("it has no new or changed test that can be run without it")]
        with_tests = await self._run("only_judges", judged.only_judges())
        if fails_by_new_test(self.before, with_tests, work, tests):
            return []
        return [doubts.not_proved("no new or changed test is seen to fail without it", tests)]

    async def _run(
        self, tree: CheckedTree, selection: Selection, runner: CheckSetRunner | None = None
    ) -> CheckSet:
        checks = await (runner or self._runner).run(tree, selection.overrides, self._commands)
        for run in checks.runs:
            if run.has_failure and not run.was_cut_short:
                self._history.note_failure(_digest(selection, run))
        return checks

    def _objections(
        self, checks: CheckSet, selection: Selection, judged: JudgedWork, *, is_whole: bool = True
    ) -> list[Objection]:
        """Return the reasons not to believe a set of checks.

        Unless the selection `is_whole`, the whole has passed, so no ignored file is the cause.
        """
        if checks.failed_setup:
            return [doubts.setup_failed(checks.failed_setup)]
        objections = []
        for run in checks.runs:
            if not run.passed:
                ignored = self._history.changed_ignored() if is_whole else []
                objections.append(doubts.check_failed(run, ignored))
            elif objection := counts.objection_to(run, self._baseline.run_of(run.command), judged):
                objections.append(objection)
            elif self._history.has_failed(_digest(selection, run)):
                objections.append(doubts.flaky(run))
        return objections


def _digest(selection: Selection, run: CommandRun) -> str:
    return hashlib.sha256(ascii([selection.digest, run.command]).encode()).hexdigest()
