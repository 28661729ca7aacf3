"""The `glob` and `grep` tools. git lists and searches the files, so its ignore rules apply."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from synapse.agent.tool import UNLISTED, Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.policy.decisions import Effects
from synapse.tools.file_access import FileAccess, Target
from synapse.tools.grep_output import MatchVerifier, read_match
from synapse.workspace.git import Git, GitError

_MAX_MATCHES = 5000
_MAX_ALTERNATIVES = 200
_PATHS_PER_COMMAND = 500
_TIMEOUT_SECONDS = 60
_ANY_LINE_ENDING = "(*ANYCRLF)"
"""A PCRE option that lets `$` match before a CR."""


class GlobArguments(Arguments):
    """The arguments of `glob`."""

    pattern: SystemText = Field(min_length=1)
    path: SystemText | None = None


class GrepArguments(Arguments):
    """The arguments of `grep`."""

    pattern: SystemText = Field(min_length=1)
    path: SystemText | None = None
    include: SystemText | None = Field(None, description="Glob of file names")
    ignore_case: bool | None = None
    before: Annotated[int | None, UNLISTED] = Field(None, ge=0)
    after: Annotated[int | None, UNLISTED] = Field(None, ge=0)
    context: Annotated[int | None, UNLISTED] = Field(None, ge=0)
    output_mode: Annotated[Literal["content", "files_with_matches", "count"] | None, UNLISTED] = (
        None
    )
    limit: Annotated[int | None, UNLISTED] = Field(None, ge=0)


class Glob(Frozen, Tool[GlobArguments]):
    """Lists the files that match a glob, except those that the policy hides."""

    name = "glob"
    description = (
        "List files by a pattern such as src/**/*.{js,ts}. One without a slash matches at any "
        "depth. Skips git-ignored files unless path is one."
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
        from wcmatch import glob

        if not target.path.exists():
            raise self.files.not_found_error(target)
        if not target.path.is_dir():
            raise ToolError(f"{target.name} is a file, and `path` must be a directory.")
        names = await _git_for(target, self.gits).files(target.path)
        patterns = _expand_glob(pattern, target.path)
        matches = glob.globfilter(names, patterns, flags=glob.GLOBSTAR | glob.DOTGLOB)
        paths = [target.path / name for name in sorted(matches)]
        rows = [self.files.display_name(path) for path in paths if self.files.policy.may_list(path)]
        return Outcome("\n".join(rows) or "No files match.")


class Grep(Frozen, Tool[GrepArguments]):
    """Searches files for a regular expression, and shows matches only from readable files."""

    name = "grep"
    description = (
        "Search files for a Perl regex. Gives path:line:text. Skips git-ignored files unless "
        "path is one."
    )
    concurrent = True
    arguments = GrepArguments
    files: FileAccess
    gits: Mapping[Path, Git]

    def plan(self, arguments: GrepArguments) -> Action:
        target = self.files.locate(arguments.path or ".")
        run = partial(self._search, target, arguments)
        return Action(arguments.pattern, Effects(reads=target.aliases), run)

    async def _search(self, target: Target, arguments: GrepArguments) -> Outcome:
        if not target.path.exists():
            raise self.files.not_found_error(target)
        git = _git_for(target, self.gits)
        work_tree, ignore_flags = await git.search_scope(target.path)
        command = _grep_command(target, arguments)
        pathspecs = _pathspecs(target.path, work_tree, arguments.include)
        rows: list[str] = []
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                # The ignore flags also skip tracked files, which are then searched by name.
                _, skipped = await asyncio.gather(
                    self._collect(
                        [*command, *ignore_flags, "--", *pathspecs], work_tree, target, rows
                    ),
                    git.tracked_but_ignored(work_tree, pathspecs if ignore_flags else []),
                )
                for start in range(0, len(skipped), _PATHS_PER_COMMAND):
                    batch = skipped[start : start + _PATHS_PER_COMMAND]
                    literal_pathspecs = [f":(literal){name}" for name in batch]
                    await self._collect(
                        [*command, "--", *literal_pathspecs], work_tree, target, rows
                    )
        except TimeoutError:
            raise ToolError(f"The search took over {_TIMEOUT_SECONDS} s. Narrow it.") from None
        except GitError as error:
            reason = str(error).replace(_ANY_LINE_ENDING, "")
            raise ToolError(
                f"{reason}\nPut a backslash before a literal ( [ {{ + * or ?."
            ) from None
        if len(rows) > _MAX_MATCHES:
            rows[-1] = f"[Stopped at {_MAX_MATCHES:,} matches. Narrow the search.]"
        return Outcome("\n".join(rows) or "No matches.")

    async def _collect(
        self, command: list[str], work_tree: Path, target: Target, rows: list[str]
    ) -> None:
        """Run a search and add its matches to `rows`, stopping at one more than can be shown."""
        async with _git_for(target, self.gits).stream(*command, work_tree=work_tree) as output:
            with closing(MatchVerifier()) as verifier:
                while len(rows) <= _MAX_MATCHES:
                    match = await read_match(output)
                    if match is None:
                        break
                    path = work_tree / match.file_name
                    # The policy has already allowed the target itself, as this call's effect.
                    is_readable = path == target.path or self.files.policy.may_read(path)
                    if is_readable and verifier.contains(path, match.excerpt):
                        name = self.files.display_name(path)
                        rows.append(f"{name}:{match.line_number}:{match.text}")


def _git_for(target: Target, gits: Mapping[Path, Git]) -> Git:
    """Return the `Git` of the root that contains `target`, or else the first one."""
    for root, git in gits.items():
        if target.path.is_relative_to(root):
            return git
    return next(iter(gits.values()))


def _grep_command(target: Target, arguments: GrepArguments) -> list[str]:
    flags = ["--no-index", "--perl-regexp", "--null", "--line-number", "--column"]
    # Binary files are skipped, unless the search is for that one file.
    flags.append("-I" if target.path.is_dir() else "--text")
    if arguments.ignore_case:
        flags.append("--ignore-case")
    return ["grep", *flags, "-e", _ANY_LINE_ENDING + arguments.pattern]


def _expand_glob(pattern: str, folder: Path) -> list[str]:
    """Expand a glob's braces into globs relative to `folder`. A bare name matches at any depth."""
    import bracex

    if pattern.startswith("/"):
        pattern = pattern.removeprefix(f"{folder}/")
    if pattern.startswith(("/", "../")):
        raise ToolError("A glob is relative to `path`. Put the directory there.")
    try:
        globs = bracex.expand(pattern, keep_escapes=True, limit=_MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise ToolError(f"The glob has more than {_MAX_ALTERNATIVES} alternatives.") from None
    return [glob.removeprefix("./") if "/" in glob else f"**/{glob}" for glob in globs]


def _pathspecs(path: Path, work_tree: Path, include: str | None) -> list[str]:
    """Return pathspecs, from `work_tree`, for the files in `path` that match `include`."""
    relative = str(path.relative_to(work_tree))
    if not include or not path.is_dir():
        return [f":(literal){relative}"]
    prefix = ""
    if path != work_tree:
        prefix = re.sub(r"[][*?\\]", r"\\\g<0>", relative) + "/"  # Escape the glob characters.
    return [f":(glob){prefix}{glob}" for glob in _expand_glob(include, path)]
