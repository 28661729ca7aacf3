"""`git`: the only way to commit, since `.git` is read-only to the shell."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.policy.decisions import Effects
from synapse.tools.desk import Desk
from synapse.workspace.changes import ChangeTracker
from synapse.workspace.git import Git
from synapse.workspace.history import History
from synapse.workspace.survey import Survey


class GitArguments(Arguments):
    action: Literal["status", "diff", "log", "commit"]
    message: SystemText | None = None
    paths: list[SystemText] | None = Field(None, description="commit defaults to your own changes")


@dataclass
class RunGit(Tool[GitArguments]):
    name = "git"
    description = "git status, diff against HEAD, recent log, or commit. Commit only if asked to."
    arguments = GitArguments
    desk: Desk
    git: Git
    survey: Survey
    tracker: ChangeTracker
    env: Mapping[str, str]

    def plan(self, arguments: GitArguments) -> Action:
        is_commit = arguments.action == "commit"
        if is_commit and not (arguments.message or "").strip():
            raise ToolError("A commit needs a `message`.")
        paths = tuple(map(self.desk.entry, arguments.paths or ()))
        summary = " ".join(
            filter(None, (arguments.action, arguments.message, *(arguments.paths or ())))
        )
        effects = Effects(reads=paths, subject=arguments.action, commits=is_commit)
        return Action(summary, effects, partial(self._run, arguments, paths))

    def example(self, argument: str | None) -> dict[str, str]:
        return {"action": argument or "status", "message": "x"}

    async def _run(self, arguments: GitArguments, paths: Sequence[Path]) -> Outcome:
        root = await self._repository_of(paths)
        with tempfile.TemporaryDirectory(dir=self.git.private_dir) as name:
            git = await self.git.at(root, Path(name, "git")).prepare()
            history = History(git, Path(name), self.env)
            if arguments.action == "log":
                names = [str(path.relative_to(root)) for path in paths]
                return Outcome(await history.log(names) or "No commits.")
            if arguments.action == "commit" and not paths:
                paths = list(await self.tracker.changed())
            scope = set(paths) if paths or arguments.action == "commit" else {root}
            listed = [
                (state, name)
                for state, name in await history.status()
                if not scope.isdisjoint((root / name, *(root / name).parents))
                if self.desk.policy.may_list(root / name)
            ]
            return Outcome(await self._act(history, arguments, root, listed))

    async def _act(
        self, history: History, arguments: GitArguments, root: Path, listed: list[tuple[str, str]]
    ) -> str:
        if arguments.action == "status":
            head = f"On {history.repository.branch or 'a detached HEAD'}."
            return "\n".join([head, *([f"{state} {name}" for state, name in listed] or ["Clean."])])
        # A name that ends in a slash is a nested repository.
        names = list(dict.fromkeys(name for _, name in listed))
        closed = [n for n in names if n.endswith("/") or not self.desk.policy.may_read(root / n)]
        names = [name for name in names if name not in closed]
        note = f"\n[Left out, as secret, denied or nested: {', '.join(closed)}]" if closed else ""
        if arguments.action == "diff":
            return (await history.diff(names) or "No changes.") + note
        if not names:
            raise ToolError(f"There is nothing to commit. Name the files in `paths`.{note}")
        return await history.commit(names, arguments.message or "") + note

    async def _repository_of(self, paths: Sequence[Path]) -> Path:
        """The innermost that holds them. One that a command made could point anywhere."""
        known = {entry.parent for entry in (await self.survey.first()).repositories}
        roots = {
            next((p for p in (path, *path.parents) if p in known), self.git.root) for path in paths
        }
        if len(roots) > 1:
            raise ToolError("These paths lie in several repositories. Take one at a time.")
        root = roots.pop() if roots else self.git.root
        if not all(path.is_relative_to(root) for path in paths):
            raise ToolError("These paths lie in no repository.")
        return root
