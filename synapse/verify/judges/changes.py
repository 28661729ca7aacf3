"""Picking the judges out of the files that a run changed."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from synapse.core.frozen import Frozen
from synapse.core.text import decode
from synapse.verify.judges import table
from synapse.verify.judges.arguments import program_name
from synapse.verify.judges.loaded_files import add_settings
from synapse.verify.judges.names import Names
from synapse.verify.judges.parts import only_adds_sources, split_change
from synapse.verify.judges.places import joined
from synapse.verify.judges.scripts import follow
from synapse.verify.tree import Tree


class ChangedJudge(Frozen):
    """A judge that was added, modified or deleted."""

    name: str
    is_test: bool
    """Whether it is a test or its helper, fixture or data, and not configuration or a script."""
    without_change: bytes | None = None
    """If only a part of the file judges: the new file, with that part as it was before."""
    only_change: bytes | None = None
    """If only a part of the file judges: the old file, with that part as it is now."""


def changed_judges(
    changed: Iterable[str], before: Tree, after: Tree, commands: Sequence[str], cwd: str
) -> list[ChangedJudge]:
    """Return the judges among the `changed` names, sorted by name.

    `commands` are the checks and the setup, which run in the folder `cwd`.
    """
    names = sorted(set(changed))
    if not names:
        return []
    classifier = _Classifier(names, before, after, commands, cwd)
    return [judge for name in names if (judge := classifier.judge(name))]


class _Classifier:
    def __init__(
        self, changed: Sequence[str], before: Tree, after: Tree, commands: Sequence[str], cwd: str
    ) -> None:
        self._before = before
        self._after = after
        self._names = Names(before, after, cwd)
        self._reach = follow(commands, before, cwd, changed)
        for folder in {cwd, *(call.folder or "" for call in self._reach.calls)}:
            add_settings(self._reach, folder)

    def judge(self, name: str) -> ChangedJudge | None:
        shadows_module = self._names.shadows_module(name, self._reach.import_folders)
        if shadows_module or self._names.is_config(name) or self._hides_source(name):
            return ChangedJudge(name, is_test=False)
        is_test = name in self._reach.tests or self._names.is_test(name)
        part = self._part(name)
        if part and (part.in_tests or not is_test):
            return self._judge_part(name, part)
        is_build_file = name in self._reach.makefiles or (part and part.format == "cmake")
        if is_build_file and self._only_adds_sources(name):
            return None
        if is_test:
            return ChangedJudge(name, is_test=True)
        if name in self._reach.scripts or name in self._reach.makefiles:
            return ChangedJudge(name, is_test=False)
        return None

    def _hides_source(self, name: str) -> bool:
        """Say whether `name` is a new stub, which keeps a type checker from reading its source."""
        if not name.endswith(".pyi") or self._before.exists(name):
            return False
        programs = {program_name(call.words[0]) for call in self._reach.calls}
        is_checked = not programs.isdisjoint(table.column("stub_checkers"))
        return is_checked and self._before.exists(name.removesuffix("i"))

    def _part(self, name: str) -> table.Part | None:
        """Return the part of the file that judges, if it is of a kind that has one."""
        base_name = posixpath.basename(name)
        patterns = (pattern for pattern in table.parts() if table.matches(base_name, (pattern,)))
        pattern = next(patterns, None)
        if pattern is None:
            return None
        part = table.parts()[pattern]
        if base_name != "package.json":
            return part
        called = self._reach.package_scripts
        scripts = called.get(name, set()) | called.get(None, set())
        # A key is split at slashes, which the name of a script may have.
        keys = tuple(f"scripts/{script.replace('/', '?')}" for script in sorted(scripts))
        return replace(part, keys=part.keys + keys)

    def _judge_part(self, name: str, part: table.Part) -> ChangedJudge | None:
        old = _contents(self._before, name)
        new = _contents(self._after, name)
        if old is None or new is None:
            return ChangedJudge(name, is_test=False)
        split = split_change(part, old, new, self._is_test_in(name))
        if split is None:
            return None
        return ChangedJudge(name, False, split.without_change, split.only_change)

    def _only_adds_sources(self, name: str) -> bool:
        old = self._before.read(name)
        new = self._after.read(name)
        if old is None or new is None:
            return False
        return only_adds_sources(decode(old), decode(new), self._is_test_in(name))

    def _is_test_in(self, build_file: str) -> Callable[[str], bool]:
        """Return a function that says whether a path in `build_file` names a test."""

        def is_test(path: str) -> bool:
            is_from_root = path.startswith("${") and "CURRENT" not in path
            folder = "" if is_from_root else posixpath.dirname(build_file)
            name = joined(folder, path.rpartition("}/")[2])
            return not name or self._names.is_test(name)

        return is_test


def _contents(tree: Tree, name: str) -> bytes | None:
    """Return a file's contents, which are empty if it is absent, or None if it cannot be read."""
    return tree.read(name) if tree.exists(name) else b""
