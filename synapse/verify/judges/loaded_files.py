"""The files that a runner or a linter is told to load, by its arguments or its settings."""

import posixpath
import re
from collections.abc import Sequence

from synapse.verify.judges.arguments import program_name, read_arguments
from synapse.verify.judges.places import Place, ancestors, joined, locate, through_links
from synapse.verify.judges.reach import Reach
from synapse.verify.judges.table import ecosystems, matches

_IMPORT = re.compile(r"^[ \t]*(?:from|import) +(\.|\w+)", re.MULTILINE)
_STRING = re.compile(r"""["']([^"'\n]+)["']""")
_IMPORTED_SETTINGS = re.compile(r"""(?:from |require\()["'](\.[\w./-]{0,99}config[\w./-]*)["']""")
"""An import of more settings. What else a runner's settings import may be the code under test."""
_MAX_NAMES = 100


def add_arguments(reach: Reach, words: Sequence[str], place: Place) -> None:
    """Add the settings, tasks and tests that a command names."""
    program = program_name(words[0])
    for row in ecosystems():
        for name in row.task_files.get(program, ()):
            reach.add(name, place, reach.scripts)
        if program not in row.tools and program not in row.runners:
            continue
        arguments = read_arguments(words[1:], row.config_options + row.runner_values)
        for value in arguments.values(row.config_options):
            reach.add(value, place, reach.scripts)
            reach.add_module(value, place, reach.scripts)
        takes_source = any(matches(name, row.source_options) for name, _ in arguments.options)
        if program in row.runners and not takes_source:
            add_tests(reach, arguments.operands, place)


def add_tests(reach: Reach, operands: Sequence[str], place: Place) -> None:
    """Add the files among a runner's arguments, except source that holds its own tests."""
    for operand in operands:
        path = operand.partition("::")[0]
        for word in (path, path.replace(".", "/") + ".py"):
            name = locate(reach.tree, word, place)
            if name and (not name.endswith(".py") or _imports_project(reach, name)):
                reach.add(word, place, reach.tests)


def add_settings(reach: Reach, folder: str) -> None:
    """Add what the settings in `folder` lead to, as links or by naming a file to load."""
    for row in ecosystems():
        for pattern in (*row.configs, *row.parts):
            name = joined(folder, pattern)
            if "*" in pattern or not name or not reach.tree.exists(name):
                continue
            real_name = through_links(reach.tree, name)[-1]
            if real_name != name and pattern in row.configs:
                reach.add(pattern, Place(folder), reach.scripts)
            settings = reach.text(real_name)
            for path in _paths_under(row.loading_keys, settings):
                reach.add(path.removeprefix("<rootDir>/"), Place(folder), reach.tests)
            extended = _paths_under(row.extending_keys, settings)
            if pattern in row.configs:
                extended += _IMPORTED_SETTINGS.findall(settings)[:_MAX_NAMES]
            for path in extended:
                reach.add(path, Place(folder), reach.scripts)


def _paths_under(keys: Sequence[str], settings: str) -> list[str]:
    paths = []
    for key in keys:
        setting = re.compile(rf"""\b{key}["']?\s*[:=]\s*(\[[^\[\]]*\]|[^,\n]*)""")
        for value in setting.findall(settings):
            paths += _STRING.findall(value)
    return paths[:_MAX_NAMES]


def _imports_project(reach: Reach, name: str) -> bool:
    """Say whether a Python file imports another of the project, which is then what it tests."""
    modules = list(dict.fromkeys(_IMPORT.findall(reach.text(name))))[:_MAX_NAMES]
    candidates = (
        joined(folder, path)
        for folder in ancestors(posixpath.dirname(name))
        for module in modules
        for path in (module, f"{module}.py", f"src/{module}", f"src/{module}.py")
    )
    return "." in modules or any(path and reach.tree.exists(path) for path in candidates)
