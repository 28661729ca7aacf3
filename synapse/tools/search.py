"""The `glob` and `grep` tools. git lists and searches the files, so its ignore rules apply."""

import asyncio
import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import field
from functools import partial
from pathlib import Path

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.policy.decisions import Effects
from synapse.tools.file_access import FileAccess, Target
from synapse.tools.globs import Globs, read_globs
from synapse.tools.grep_call import GrepArguments, GrepCall
from synapse.tools.grep_search import MarkedFiles, describe_failure
from synapse.workspace.files import walk
from synapse.workspace.git import Git, GitError

_MAX_IGNORED_SHOWN = 50
_MAX_WALKED = 200_000
_TIMEOUT_SECONDS = 60


class GlobArguments(Arguments):
    """The arguments of `glob`."""

    pattern: SystemText = Field(min_length=1)
    path: SystemText | None = None


class Glob(Frozen, Tool[GlobArguments]):
    """Lists the files that match a glob, except those that the policy hides."""

    name = "glob"
    description = (
        "List files by a pattern such as src/**/*.{js,ts}. One without a slash matches at any "
        "depth. Skips ignored files."
    )
    concurrent = True
    arguments = GlobArguments
    files: FileAccess
    gits: Mapping[Path, Git]

    def plan(self, arguments: GlobArguments) -> Action:
        target = self.files.locate(arguments.path or ".")
        run = partial(self._list, target, arguments.pattern)
        return Action(arguments.pattern, Effects(reads=target.aliases), run)

    async def _list(self, target: Target, pattern: str) -> Outcome:
        if not target.path.exists():
            raise self.files.not_found_error(target)
        wants_folders = pattern.endswith("*/")
        if wants_folders:
            pattern = os.path.join(".", pattern.removesuffix("/"))
        globs = read_globs(pattern, target)
        folder = target.path
        if not folder.is_dir():
            if globs.select([folder.name]):
                return Outcome(self.files.display_name(folder))
            raise ToolError(f"{target.name} is a file. Give a directory as `path`.")
        names = await _git_for(target, self.gits).files(folder)
        rows = self._rows(folder, globs, [] if wants_folders else names, _folders_of(names))
        if rows:
            return Outcome("\n".join(rows))
        return Outcome(await asyncio.to_thread(self._unlisted, folder, globs, wants_folders))

    def _rows(
        self, folder: Path, globs: Globs, files: Iterable[str], folders: Iterable[str]
    ) -> list[str]:
        """Return the files that match, and the folders that match and have no match in them."""
        may_list = self.files.policy.may_list
        file_names = [name for name in globs.select(files) if may_list(folder / name)]
        folder_names = [name for name in globs.select(folders) if may_list(folder / name)]
        implied = _folders_of(file_names + folder_names)
        rows = {name: self.files.display_name(folder / name) for name in file_names}
        for name in set(folder_names) - implied:
            rows[name] = self.files.display_name(folder / name) + "/"
        return [rows[name] for name in sorted(rows)]

    def _unlisted(self, folder: Path, globs: Globs, wants_folders: bool) -> str:
        """Describe the matches that git does not list: what it ignores, and empty folders."""
        files: list[str] = []
        folders: list[str] = []
        for entry in itertools.islice(walk([folder]), _MAX_WALKED):
            if entry.name != ".git":
                names = folders if entry.is_dir(follow_symlinks=False) else files
                names.append(entry.path.removeprefix(f"{folder}/"))
        rows = self._rows(folder, globs, [] if wants_folders else files, folders)
        if not rows and len(files) + len(folders) >= _MAX_WALKED:
            return "No files match, but not all git-ignored folders were read. Give one as `path`."
        if not rows:
            return "No files match."
        shown = rows[:_MAX_IGNORED_SHOWN]
        if len(rows) > len(shown):
            shown.append(f"[{len(rows) - len(shown):,} more. Give their folder as `path`.]")
        return "\n".join(["[Only git-ignored paths or empty folders match.]", *shown])


class Grep(Frozen, Tool[GrepArguments]):
    """Searches files for a regular expression, and shows matches only from readable files."""

    name = "grep"
    description = "Search files for a Perl regex. Gives path:line:text. Skips ignored files."
    concurrent = True
    arguments = GrepArguments
    files: FileAccess
    gits: Mapping[Path, Git]
    marked_files: MarkedFiles = field(default_factory=dict)

    def plan(self, arguments: GrepArguments) -> Action:
        target = self.files.locate(arguments.path or ".")
        run = partial(self._search, target, arguments)
        return Action(arguments.pattern, Effects(reads=target.aliases), run)

    async def _search(self, target: Target, arguments: GrepArguments) -> Outcome:
        if not target.path.exists():
            raise self.files.not_found_error(target)
        git = _git_for(target, self.gits)
        work_tree, ignore_flags = await git.search_scope(target.path)
        globs = None
        pathspecs = [f":(literal){target.path.relative_to(work_tree)}"]
        if arguments.include and target.path.is_dir():
            globs = read_globs(arguments.include, target)
            pathspecs = globs.pathspecs(target.path, work_tree)
        call = GrepCall(
            self.files,
            git,
            target.path,
            arguments,
            work_tree,
            ignore_flags,
            pathspecs,
            self.marked_files,
        )
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return Outcome(await call.matches() or await call.explain_no_matches(globs))
        except TimeoutError:
            raise ToolError(
                f"The search took over {_TIMEOUT_SECONDS} s. Narrow it with `path` or `include`."
            ) from None
        except GitError as error:
            raise ToolError(
                f"{describe_failure(error)}\nPut a backslash before a literal ( [ {{ + * or ?."
            ) from None


def _git_for(target: Target, gits: Mapping[Path, Git]) -> Git:
    """Return the `Git` of the root that contains `target`, or else the first one."""
    for root, git in gits.items():
        if target.path.is_relative_to(root):
            return git
    return next(iter(gits.values()))


def _folders_of(names: Iterable[str]) -> set[str]:
    """Return every folder above these relative paths."""
    folders: set[str] = set()
    for name in names:
        while (name := os.path.dirname(name)) and name not in folders:
            folders.add(name)
    return folders
