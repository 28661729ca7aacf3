"""Recognising tests, configuration and shadowing modules by their names and places."""

import posixpath
import re
import sys
from collections.abc import Iterable
from functools import cache

from synapse.verify.judges.table import Strings, column, matches
from synapse.verify.tree import Tree

_TEST_CODE = re.compile(
    rb"assert|unittest|pytest|TestCase|doctest|\b(?:expect|describe|it|test) ?\("
)
_MODULE_FILE = re.compile(r"(\w+)(?:\.pyc?|(?:\.[\w-]+)?\.so)")


class Names:
    """Classifies the names of a workspace.

    What a folder is gets decided from the tree as it was before, which the run cannot alter.
    """

    def __init__(self, before: Tree, after: Tree, cwd: str) -> None:
        self._before = before
        self._after = after
        self._cwd = cwd
        self._is_project = cache(self._has_manifest)
        self._is_package = cache(self._has_init)

    def is_test(self, name: str) -> bool:
        """Say whether `name` is a test, or a test's helper, fixture or data."""
        steps = name.split("/")
        is_link = self._before.link_target(name) or self._after.link_target(name)
        if is_link:
            steps.append("")  # It may stand for a folder.
        if self._is_new_declared_source(name):
            return False
        for index in range(self._first_step(name), len(steps)):
            folder = "/".join(steps[:index])
            rest = "/".join(steps[index:])
            if rest.startswith(_source_prefixes()):
                return False
            if matches(rest, column("top_tests")) and self._is_top(folder):
                return True
            if "/" in rest and self._is_test_folder(folder, steps[index]):
                return True
        if _ends_with(name, column("likely_tests")):
            code = self._before.read(name)
            return not code or _TEST_CODE.search(code) is not None
        return has_test_name(name) and not self._is_library_module(name)

    def is_config(self, name: str) -> bool:
        """Say whether all of `name` configures a runner or a linter."""
        if not _ends_with(name, column("configs")):
            return False
        if name.endswith(".pth"):
            # PyTorch gives its weights the same ending.
            versions = [tree.read(name) for tree in (self._before, self._after)]
            return not any(b"\0" in data[:1024] for data in versions if data)
        return True

    def shadows_module(self, name: str, import_folders: Iterable[str]) -> bool:
        """Say whether `name` is part of a new module that hides a runner or a standard one."""
        folders = set(import_folders)
        if not self._is_package(self._cwd):
            folders.add(self._cwd)
        return any(self._shadows_in(folder, name) for folder in folders)

    def _shadows_in(self, folder: str, name: str) -> bool:
        prefix = posixpath.join(folder, "")
        if not name.startswith(prefix):
            return False
        first = name.removeprefix(prefix).partition("/")[0]
        module_file = _MODULE_FILE.fullmatch(first)
        module = module_file[1] if module_file else first
        if module not in sys.stdlib_module_names and module not in column("modules"):
            return False
        path = prefix + module
        if self._before.exists(f"{path}.py") or self._is_package(path):
            return False
        if module_file or self._after.link_target(path):
            return True
        return any(self._after.exists(f"{path}/__init__.{ending}") for ending in ("py", "pyc"))

    def _is_test_folder(self, parent: str, folder: str) -> bool:
        if not matches(folder, column("test_folders")):
            return False
        if not self._is_package(parent):
            return True
        # A library's own package, such as `django.test`, declares what it exports.
        init = self._before.read(posixpath.join(parent, folder, "__init__.py")) or b""
        return folder == "tests" or b"__all__" not in init

    def _is_library_module(self, name: str) -> bool:
        """Say whether `name` is a module of a package with code but no tests in it."""
        if not name.endswith(".py") or not self._is_package(posixpath.dirname(name)):
            return False
        code = self._before.read(name) or b""
        return b"def " in code and not _TEST_CODE.search(code)

    def _is_new_declared_source(self, name: str) -> bool:
        """Say whether `name` is like a new `src/tests.rs`, which `mod tests;` needs to compile."""
        patterns = column("declared_sources")
        anywhere = patterns + tuple(f"*/{pattern}" for pattern in patterns)
        return matches(name, anywhere) and not self._before.exists(name)

    def _first_step(self, name: str) -> int:
        """Return how many folders to pass over: the project that is checked may have any name."""
        if name.startswith(f"{self._cwd}/") and self._is_project(self._cwd):
            return self._cwd.count("/") + 1
        return 0

    def _is_top(self, folder: str) -> bool:
        return folder in ("", self._cwd) or self._is_project(folder)

    def _has_manifest(self, folder: str) -> bool:
        return any(self._before.exists(f"{folder}/{name}") for name in column("manifests"))

    def _has_init(self, folder: str) -> bool:
        return self._before.exists(posixpath.join(folder, "__init__.py"))


def has_test_name(name: str) -> bool:
    """Say whether a file is named like a test, wherever it lies."""
    return _ends_with(name, column("tests"))


def _ends_with(name: str, patterns: Strings) -> bool:
    """Say whether a pattern matches as many of the last names in the path as it has itself."""
    steps = name.split("/")
    groups = _by_length(patterns).items()
    return any(matches("/".join(steps[-length:]), group) for length, group in groups)


@cache
def _by_length(patterns: Strings) -> dict[int, Strings]:
    groups: dict[int, Strings] = {}
    for pattern in patterns:
        length = pattern.count("/") + 1
        groups[length] = (*groups.get(length, ()), pattern)
    return groups


@cache
def _source_prefixes() -> Strings:
    return tuple(f"{folder}/" for folder in column("source_folders"))
