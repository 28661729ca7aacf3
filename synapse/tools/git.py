"""`git`: the only way to commit, since `.git` is read-only to the shell."""

import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.checkpoints.changes import ChangeTracker
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import count
from synapse.policy.decisions import Effects
from synapse.tools.file_access import FileAccess
from synapse.workspace.git import Git
from synapse.workspace.git_actions import GitActions
from synapse.workspace.sensitive_paths import SensitivePathScan


class GitArguments(Arguments):
    action: Literal["status", "diff", "log", "commit"]
    message: SystemText | None = None
    paths: list[SystemText] | None = Field(None, description="commit defaults to your own changes")


class RunGit(Frozen, Tool[GitArguments]):
    name = "git"
    description = "git status, diff against HEAD, recent log, or commit. Commit only if asked to."
    arguments = GitArguments
    files: FileAccess
    git: Git
    path_scan: SensitivePathScan
    tracker: ChangeTracker
    env: Mapping[str, str]

    def plan(self, arguments: GitArguments) -> Action:
        is_commit = arguments.action == "commit"
        if is_commit and not (arguments.message or "").strip():
            raise ToolError("A commit needs a `message`.")
        paths = tuple(map(self.files.entry, arguments.paths or ()))
        summary = " ".join(
            filter(None, (arguments.action, arguments.message, *(arguments.paths or ())))
        )
        effects = Effects(reads=paths, subject=arguments.action, commits=is_commit)
        return Action(summary, effects, partial(self._run, arguments, paths))

    def example(self, argument: str | None) -> dict[str, str]:
        return {"action": argument or "status", "message": "x"}

    async def _run(self, arguments: GitArguments, paths: Sequence[Path]) -> Outcome:
        root = await self._repository_of(paths)
        if not all(path.is_relative_to(root) for path in paths):
            raise ToolError("These paths lie in no repository.")
        async with self._opened(root) as history:
            if arguments.action == "log":
                names = [str(path.relative_to(root)) for path in paths]
                return Outcome(await history.log(names) or "No commits.")
            own = [] if paths else list(await self.tracker.changed())
            scope = set(paths or (own if arguments.action == "commit" else [root]))
            differing = [
                (state, name)
                for state, name in await history.status()
                if not scope.isdisjoint((root / name, *(root / name).parents))
            ]
            listed = [each for each in differing if self.files.policy.may_list(root / each[1])]
            for path in paths:
                if not (
                    os.path.lexists(path) or any((root / n).is_relative_to(path) for _, n in listed)
                ):
                    raise ToolError(f"{self.files.label(path)} does not exist.")
            names_a_submodule = list(paths) == [root] and root != self.git.root
            if arguments.action == "commit" and names_a_submodule and not listed:
                return Outcome(await self._record_submodule(root, history, arguments.message or ""))
            others = {await self._repository_of([path]) for path in own} - {root}
            note = ", ".join(sorted(map(self.files.label, others)))
            note = note and f"\n[You also changed the repositories {note}. Name each in `paths`.]"
            if hidden := len(differing) - len(listed):
                note += f"\n[Also changed, and not for you to see: {count(hidden, 'file')}.]"
            return Outcome(await self._act(history, arguments, root, listed, note))

    async def _act(
        self,
        history: GitActions,
        arguments: GitArguments,
        root: Path,
        listed: list[tuple[str, str]],
        note: str,
    ) -> str:
        if arguments.action == "status":
            head = f"On {history.repository.branch or 'a detached HEAD'}."
            return (
                "\n".join([head, *([f"{state} {name}" for state, name in listed] or ["Clean."])])
                + note
            )
        # A name that ends in a slash is a nested repository.
        names = list(dict.fromkeys(name for _, name in listed))
        closed = [n for n in names if n.endswith("/") or not self.files.policy.may_read(root / n)]
        names = [name for name in names if name not in closed]
        note += f"\n[Left out, as secret, denied or nested: {', '.join(closed)}]" if closed else ""
        if arguments.action == "diff":
            return (await history.diff(names) or "No changes.") + note
        if not names:
            whose = (
                "those files are unchanged or ignored"
                if arguments.paths
                else "name the files in `paths`"
            )
            raise ToolError(f"There is nothing to commit: {whose}.{note}")
        return await history.commit(names, arguments.message or "") + note

    async def _record_submodule(self, root: Path, inner: GitActions, message: str) -> str:
        """With nothing left to commit in a submodule, its path means its place in the parent."""
        parent = (
            await self._repository_of([root.parent])
            if self.files.boundary.is_open(root.parent)
            else None
        )
        async with self._opened(parent or self.git.root) as history:
            if root not in await history.submodules() or not inner.repository.commit:
                raise ToolError("There is nothing to commit there.")
            name = str(root.relative_to(parent or self.git.root))
            return await history.commit([name], message, {name: inner.repository.commit})

    @asynccontextmanager
    async def _opened(self, root: Path) -> AsyncIterator[GitActions]:
        with tempfile.TemporaryDirectory(dir=self.git.private_dir) as name:
            git = await self.git.for_root(root, Path(name, "git")).prepare()
            # A background job can make or redirect a `.git` at any moment, to point anywhere.
            if self.files.policy.is_confined and git.repository:
                is_mounted = root / ".git" in (await self.path_scan.first()).repositories
                at_start = self.git.repository and self.git.repository.git_dir
                if git.repository.git_dir != at_start and (
                    not is_mounted or (root / ".git").is_symlink()
                ):
                    raise ToolError(f"{root} was not this repository when the run began.")
            yield await GitActions.open(git, Path(name), self.env)

    async def _repository_of(self, paths: Sequence[Path]) -> Path:
        """The innermost that holds them. One that a command made could point anywhere."""
        known = {entry.parent for entry in (await self.path_scan.first()).repositories}
        roots = {
            next((p for p in (path, *path.parents) if p in known), self.git.root) for path in paths
        }
        if len(roots) > 1:
            raise ToolError("These paths lie in several repositories. Take one at a time.")
        return roots.pop() if roots else self.git.root
