"""Which instruction files apply now, and what they say."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

from synapse.core import front_matter
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.memory.includes import Includes
from synapse.memory.reader import InstructionReader
from synapse.policy import paths
from synapse.policy.boundary import DEPENDENCY_FOLDERS
from synapse.workspace.files import real, walk

MAX_RULES = 500
"""Files and folders in one `rules` folder."""

_USERS = ("SOUL.md", "IDENTITY.md", "USER.md", "AGENTS.md", "CLAUDE.md")
_PROJECTS = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md", ".synapse.md")
_RULES = Path(".synapse", "rules")


class InstructionFile(Frozen):
    name: str
    text: str
    is_users: bool
    nearness: tuple[bool, int]
    """Whether it is of the main root, and how deep its folder lies."""


class InstructionFiles:
    def __init__(self, reader: InstructionReader, cwd: Path, plugins: Sequence[Path]) -> None:
        self._plugins = plugins
        self._reader = reader
        self._boundary = boundary = reader.policy.boundary
        self._folders: dict[Path, Path] = {}
        """Those whose files apply, each with its root."""
        self._touched: list[Path] = []
        self._tried: dict[tuple[Path, tuple[str, ...]], int] = {}
        """How many of the touched paths a sleeping rule has been held against."""
        self._awake: set[str] = set()
        for folder in (cwd, *boundary.added):
            self._enter(folder)

    def touch(self, path: Path) -> None:
        """A tool has used `path`. What a package says about itself is no instruction to us."""
        if self._boundary.is_open(path):
            self._touched.append(path)
            if DEPENDENCY_FOLDERS.isdisjoint(path.parts[len(self._boundary.root.parts) :]):
                self._enter(path if os.path.isdir(path) else path.parent)

    def wake(self, name: str) -> None:
        """A file that an earlier run of the session loaded goes on applying."""
        self._awake.add(name)
        folder = re.split(r"(?:^|/)\.synapse/rules/|[^/]*$", name)[0]
        path = Path(os.path.normpath(self._boundary.root / folder))
        if not name.startswith(("user:", "plugin:")) and self._boundary.is_open(path):
            self._enter(path)

    def read(self) -> list[InstructionFile]:
        reader, includes = self._reader, Includes(self._reader)
        found: dict[str, InstructionFile] = {}
        for path, folder, root in self._candidates():
            text = reader.read(path)
            if text and path.parent != folder:
                text = self._rule(path, text, folder)
            if text and includes.take(path) and (text := includes.expand(text, path, root)):
                nearness = (root == self._boundary.root, len(folder.parts))
                # One file is often a copy of the other.
                found.setdefault(
                    text,
                    InstructionFile(reader.name(path), text, root == reader.data_dir, nearness),
                )
        return list(found.values())

    def _enter(self, folder: Path) -> None:
        for root in self._boundary.roots:
            for each in (*reversed(folder.parents), folder):
                if each.is_relative_to(root):
                    self._folders.setdefault(each, root)

    def _candidates(self) -> Iterator[tuple[Path, Path, Path]]:
        """Each file, with the folder that it is for and that folder's root."""
        home = self._reader.data_dir
        yield from ((path, home, home) for path in self._files(home, _USERS, Path("rules")))
        for plugin in self._plugins:
            for path in self._files(plugin, (), Path("rules")):
                override = self._boundary.root / _RULES.parent / path.relative_to(plugin)
                yield from [] if os.path.lexists(override) else [(path, plugin, plugin)]
        for folder, root in self._folders.items():
            yield from ((path, folder, root) for path in self._files(folder, _PROJECTS, _RULES))

    def _files(self, folder: Path, names: tuple[str, ...], rules: Path) -> list[Path]:
        found = [folder / name for name in names if os.path.lexists(f"{folder}/{name}")]
        if not os.path.isdir(f"{folder}/{rules}"):
            return found
        if not self._reader.may_follow(top := folder / rules):
            self._reader.refuse(top, "it links to a folder that the agent may not see")
            return found
        entries = list(islice(walk([top]), MAX_RULES + 1))
        if len(entries) > MAX_RULES:
            self._reader.warn(f"{self._reader.name(top)} was cut: it has over {MAX_RULES} files.")
        for entry in entries:
            if entry.is_symlink() and real(entry.path).is_dir():
                self._reader.refuse(Path(entry.path), "it is a link to a folder")
        return found + sorted(Path(e.path) for e in entries if e.name.lower().endswith(".md"))

    def _rule(self, path: Path, text: str, folder: Path) -> str | None:
        """Its body, unless it waits for a path that no tool has touched."""
        name = self._reader.name(path)
        try:
            globs, body = _scope_of(text)
        except ValueError as error:
            self._reader.warn(f"{name} applies to every path, since {error}.")
            return text
        if not globs:
            return body
        if name not in self._awake:
            bases = self._boundary.roots if self._reader.is_users(folder) else (folder,)
            fresh = self._touched[self._tried.get((path, globs), 0) :]
            self._tried[path, globs] = len(self._touched)
            if not any(paths.matches(glob, each, bases) for glob in globs for each in fresh):
                return None
            self._awake.add(name)
        return f"For {', '.join(globs)}:\n{body}"


@lru_cache(MAX_RULES)
def _scope_of(text: str) -> tuple[tuple[str, ...], str]:
    fields, body = front_matter.split(text)
    given = fields.get("paths") or []
    globs = re.split(r",(?![^{]*})", given) if isinstance(given, str) else given
    if not (isinstance(globs, list) and all(isinstance(glob, str) for glob in globs)):
        raise ValueError("its `paths` is not a list of globs")
    try:
        return tuple(paths.checked(glob.strip()) for glob in globs if glob.strip()), body
    except InvalidError as error:
        raise ValueError(error.message.rstrip(".")) from None
