"""`glob` and `grep`. git does the walking and the matching, so ignore rules hold as in git."""

import asyncio
import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import decode
from synapse.policy.decisions import Effects
from synapse.tools.file_access import FileAccess, Target
from synapse.workspace.files import open_file
from synapse.workspace.git import Git, GitError

_MAX_MATCHES = 5000
_MAX_ALTERNATIVES = 200
_PATHS_AT_ONCE = 500
_SHOWN_BYTES = 400
_SECONDS = 60


class GlobArguments(Arguments):
    pattern: SystemText = Field(min_length=1)
    path: SystemText | None = None


class GrepArguments(Arguments):
    pattern: SystemText = Field(min_length=1)
    path: SystemText | None = None
    include: SystemText | None = Field(None, description="Glob of file names")
    ignore_case: bool | None = None


class Glob(Frozen, Tool[GlobArguments]):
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
            raise self.files.missing(target)
        if not target.path.is_dir():
            raise ToolError(f"{target.name} is a file, and `path` must be a directory.")
        names = await _git_for(target, self.gits).files(target.path)
        patterns = _expand(pattern, target.path)
        matches = glob.globfilter(names, patterns, flags=glob.GLOBSTAR | glob.DOTGLOB)
        paths = [target.path / name for name in sorted(matches)]
        shown = [path for path in paths if self.files.policy.may_list(path)]
        return Outcome("\n".join(map(self.files.label, shown)) or "No files match.")


class Grep(Frozen, Tool[GrepArguments]):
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
            raise self.files.missing(target)
        git = _git_for(target, self.gits)
        top, rules = await git.search_scope(target.path)
        flags = ["--no-index", "--perl-regexp", "--null", "--line-number", "--column"]
        flags += ["-I" if target.path.is_dir() else "--text"]
        flags += ["--ignore-case"] if arguments.ignore_case else []
        # (*ANYCRLF) lets `$` match before a CR.
        command = ["grep", *flags, "-e", f"(*ANYCRLF){arguments.pattern}"]
        pathspecs = _pathspecs(target.path, top, arguments.include)
        rows: list[str] = []
        try:
            async with asyncio.timeout(_SECONDS):
                _, missed = await asyncio.gather(
                    self._gather([*command, *rules, "--", *pathspecs], top, target, rows),
                    git.tracked_but_ignored(top, pathspecs if rules else []),
                )
                for start in range(0, len(missed), _PATHS_AT_ONCE):
                    names = [f":(literal){n}" for n in missed[start : start + _PATHS_AT_ONCE]]
                    await self._gather([*command, "--", *names], top, target, rows)
        except TimeoutError:
            raise ToolError(f"The search took over {_SECONDS} s. Narrow it.") from None
        except GitError as error:
            reason = str(error).replace("(*ANYCRLF)", "")
            raise ToolError(
                f"{reason}\nPut a backslash before a literal ( [ {{ + * or ?."
            ) from None
        if len(rows) > _MAX_MATCHES:
            rows[-1] = f"[Stopped at {_MAX_MATCHES:,} matches. Narrow the search.]"
        return Outcome("\n".join(rows) or "No matches.")

    async def _gather(self, command: list[str], top: Path, target: Target, rows: list[str]) -> None:
        """Add a command's matches to `rows`, until those are one more than can be shown."""
        async with _git_for(target, self.gits).stream(*command, top=top) as output:
            with closing(_MatchVerifier()) as witness:
                while len(rows) <= _MAX_MATCHES and (match := await _next_match(output)):
                    name, number, shown, text = match
                    path = top / name
                    is_open = path == target.path or self.files.policy.may_read(path)
                    if is_open and witness.sees(path, shown):
                        rows.append(f"{self.files.label(path)}:{number}:{text}")


class _MatchVerifier:
    """Confirms matches, in order, in the file as opened without following a link.

    git follows links, so a background job that swapped one in could have it read outside.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._file: BinaryIO | None = None
        self._unread = b""

    def sees(self, path: Path, text: bytes) -> bool:
        if path != self._path:
            self.close()
            self._path, self._file, self._unread = path, None, b""
            with suppress(OSError):
                self._file = open_file(path)
        while self._file and (at := self._unread.find(text)) < 0:
            if not (more := self._file.read(2**16)):
                return False
            self._unread = self._unread[-len(text) :] + more
        if self._file:
            self._unread = self._unread[at:]
        return self._file is not None

    def close(self) -> None:
        if self._file:
            self._file.close()


def _git_for(target: Target, gits: Mapping[Path, Git]) -> Git:
    holding = (git for root, git in gits.items() if target.path.is_relative_to(root))
    return next(holding, next(iter(gits.values())))


def _expand(pattern: str, folder: Path) -> list[str]:
    """A glob's brace alternatives, relative to `folder`. A bare name matches at any depth."""
    import bracex

    pattern = pattern.removeprefix(f"{folder}/") if pattern.startswith("/") else pattern
    if pattern.startswith(("/", "../")):
        raise ToolError("A glob is relative to `path`. Put the directory there.")
    try:
        globs = bracex.expand(pattern, keep_escapes=True, limit=_MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise ToolError(f"The glob has more than {_MAX_ALTERNATIVES} alternatives.") from None
    return [glob.removeprefix("./") if "/" in glob else f"**/{glob}" for glob in globs]


def _pathspecs(path: Path, top: Path, include: str | None) -> list[str]:
    relative = str(path.relative_to(top))
    if not include or not path.is_dir():
        return [f":(literal){relative}"]
    prefix = "" if path == top else re.sub(r"[][*?\\]", r"\\\g<0>", relative) + "/"
    return [f":(glob){prefix}{glob}" for glob in _expand(include, path)]


async def _next_match(output: asyncio.StreamReader) -> tuple[str, int, bytes, str] | None:
    """A match's file, line number, bytes and text. Of a long line, only what is near the match."""
    try:
        name, number, column = [(await output.readuntil(b"\0"))[:-1] for _ in range(3)]
    except asyncio.IncompleteReadError:
        return None
    start = int(column) - _SHOWN_BYTES // 4 if int(column) > _SHOWN_BYTES // 2 else 0
    shown, length, piece = b"", 0, b""
    while not piece.endswith(b"\n"):
        try:
            piece = await output.readuntil(b"\n")
        except asyncio.LimitOverrunError as overrun:
            piece = await output.readexactly(overrun.consumed)
        except asyncio.IncompleteReadError:
            return None
        shown += piece[max(0, start - length) : max(0, start + _SHOWN_BYTES - length)]
        length += len(piece)
    before = f"[from column {start + 1}] " if start else ""
    after = " […]" if length > start + _SHOWN_BYTES + 1 else ""
    shown = shown.rstrip(b"\r\n")
    return os.fsdecode(name), int(number), shown, before + decode(shown) + after
