"""Finds a project's toolchains and test commands in its files, without running anything.

The files are untrusted. They only select rows of `config/ecosystems.toml`, and none of their text
is passed on.
"""

import fnmatch
import json
import os
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from synapse.config.ecosystems import Clue, Ecosystem, all_ecosystems
from synapse.core.frozen import Frozen
from synapse.core.text import decode
from synapse.workspace.files import open_file, real_path

_MAX_FILE_BYTES = 256 * 1024
_MAX_ENTRIES = 2000
_MAX_SUBFOLDERS = 40
_OTHER_FOLDERS = ("node_modules", "vendor", "third_party", "venv", "build", "dist", "target")
"""Folders of dependencies and build output, whose manifests are not the project's."""


class Toolchain(Frozen):
    """An ecosystem that is used in a folder."""

    folder: Path
    ecosystem: Ecosystem
    test_command: str | None
    """What runs the tests from that folder, if the files show it."""


def find_toolchains(root: Path, cwd: Path, may_read: Callable[[Path], bool]) -> list[Toolchain]:
    """Look in `cwd` and in `root`, and one level below them if they show nothing."""
    project = _Project(root, may_read)
    folders = list(dict.fromkeys([cwd, root]))
    found = [toolchain for folder in folders for toolchain in project.toolchains(folder)]
    if found:
        return found
    below = [child for folder in folders for child in _subfolders(folder) if child != cwd]
    return [each for folder in below[:_MAX_SUBFOLDERS] for each in project.toolchains(folder)]


class _Project(Frozen):
    """The files of a workspace, as far as the agent may read them."""

    root: Path
    may_read: Callable[[Path], bool]

    def toolchains(self, folder: Path) -> list[Toolchain]:
        """Return the toolchains of one folder, with at most one for each language."""
        names = [entry.name for entry in _entries(folder)]
        if not names:
            return []
        by_language: dict[str, Toolchain] = {}
        for ecosystem in all_ecosystems():
            language = ecosystem.language or ecosystem.name
            if language not in by_language and self._uses(ecosystem, folder, names):
                tests = (test.text for test in ecosystem.tests if self._shows(test.when, folder))
                by_language[language] = Toolchain(folder, ecosystem, next(tests, None))
        return list(by_language.values())

    def _uses(self, ecosystem: Ecosystem, folder: Path, names: Sequence[str]) -> bool:
        markers = [name for marker in ecosystem.markers for name in _matching(names, marker)]
        if not self._shows([Clue(markers)], folder):
            return False
        # A package of a monorepo has its lock file at the root.
        return self._shows(ecosystem.when, folder) or self._shows(ecosystem.when, self.root)

    def _shows(self, clues: Sequence[Clue], folder: Path) -> bool:
        """Say whether one of the clues is found, or none is needed."""
        found = (self._has(clue, folder / name) for clue in clues for name in clue.files)
        return not clues or any(found)

    def _has(self, clue: Clue, path: Path) -> bool:
        if not os.path.lexists(path):
            return False
        target = real_path(path)
        is_allowed = self.may_read(Path(os.path.normpath(path))) and self.may_read(target)
        if not (is_allowed and target.is_relative_to(self.root)):
            return False
        try:
            with open_file(target) as file:
                if clue.executable:
                    return bool(os.fstat(file.fileno()).st_mode & 0o100)
                if not (clue.key or clue.pattern):
                    return True
                text = decode(file.read(_MAX_FILE_BYTES))
        except OSError:
            return False
        if clue.key:
            text = _json_value(text, clue.key)
        return bool(text and re.search(clue.pattern, text, re.MULTILINE))


def _matching(names: Sequence[str], marker: str) -> list[str]:
    if "*" not in marker:  # Compiling a glob for each plain name would slow start-up.
        return [marker] if marker in names else []
    return fnmatch.filter(names, marker)


def _json_value(text: str, key: str) -> str:
    """Return the value at a dotted key as text, or nothing if it is missing."""
    try:
        value = json.loads(text)
        for name in key.split("."):
            value = value[name]
        return str(value or "")
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _subfolders(folder: Path) -> list[Path]:
    return sorted(
        Path(entry.path)
        for entry in _entries(folder)
        if entry.is_dir(follow_symlinks=False)
        and not entry.name.startswith(".")
        and entry.name not in _OTHER_FOLDERS
    )


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(islice(entries, _MAX_ENTRIES))
    except OSError:
        return []
