"""Following commands through the scripts that they run. Nothing is run."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from synapse.verify.judges import loaded_files
from synapse.verify.judges.arguments import Arguments, after_prefix, program_name, read_arguments
from synapse.verify.judges.exit_status import sets_errexit
from synapse.verify.judges.expansion import ASSIGNMENT, Expansion, moved, with_variables
from synapse.verify.judges.keyed_parts import load_json
from synapse.verify.judges.makefile import Makefile
from synapse.verify.judges.names import has_test_name
from synapse.verify.judges.package_scripts import script_call
from synapse.verify.judges.places import Place, ancestors, joined, locate
from synapse.verify.judges.reach import Call, Reach, search_path
from synapse.verify.judges.table import Interpreter, Strings, column, ecosystems
from synapse.verify.tree import Tree

_MAX_DEPTH = 24
_MAX_CHARACTERS = 1_000_000
_MAX_CALLS = 5_000
_MAX_MAKEFILES = 50
_DURATION = re.compile(r"[\d.]+[smhd]?")
_MAKE_FILE_OPTIONS = ("-f", "--file", "--makefile", "--justfile")
_MAKE_FOLDER_OPTIONS = ("-C", "--directory")


def follow(commands: Sequence[str], tree: Tree, cwd: str, changed: Sequence[str]) -> Reach:
    """Return what `commands` run and load when they start in the folder `cwd`."""
    reach = Reach(tree)
    for command in commands:
        expansion = Expansion(tree, changed, Place(cwd))
        for words, stdin, place in expansion.commands(command.replace("\r\n", "\n"), errexit=True):
            _Follower(reach, changed).command(words, place, stdin)
    return reach


class _Follower:
    """Follows one simple command of a check, until a limit of depth or size is reached."""

    def __init__(self, reach: Reach, changed: Sequence[str]) -> None:
        self._reach = reach
        self._tree = reach.tree
        self._changed = changed
        self._characters_left = _MAX_CHARACTERS
        self._calls_left = _MAX_CALLS
        self._seen: set[tuple[str, str, str | None, bool]] = set()

    def _code(self, text: str, place: Place, *, errexit: bool = False) -> None:
        visit = (text, place.script, place.folder, place.is_judging)
        if visit in self._seen or self._characters_left < 0:
            return
        self._seen.add(visit)
        self._characters_left -= len(text)
        expansion = Expansion(self._tree, self._changed, place)
        for words, stdin, where in expansion.commands(text, errexit=errexit):
            if self._calls_left < 0:
                return
            self.command(words, where, stdin)

    def _read(self, name: str | None) -> str:
        text = self._reach.text(name) if self._characters_left > 0 else ""
        self._characters_left -= len(text)
        return text

    def command(self, words: Sequence[str], place: Place, stdin: str = "") -> None:
        assignments = list(takewhile(ASSIGNMENT.match, words))
        words = words[len(assignments) :]
        self._calls_left -= 1
        if not words or place.depth > _MAX_DEPTH or self._calls_left < 0:
            return
        place = replace(with_variables(place, assignments), depth=place.depth + 1)
        self._reach.calls.append(Call(list(words), place.folder))
        for folder in search_path(place, "PYTHONPATH"):
            self._reach.add_import_folder(folder, place)
        loaded_files.add_arguments(self._reach, words, place)
        self._executable(words[0], place)
        if words[0] in (".", "source") and words[1:]:
            if has_test_name(place.script):  # What a test loads is the code under test.
                place = replace(place, is_judging=False)
            self._shell_script(words[1], place, errexit=True)
        elif words[0] == "eval":
            self._code(" ".join(words[1:]), place)
        else:
            self._known_program(words, place, stdin)

    def _known_program(self, words: Sequence[str], place: Place, stdin: str) -> None:
        program = program_name(words[0])
        for row in ecosystems():
            if (rest := after_prefix(words, row.wrappers)) is not None:
                with_values = row.wrapper_values + row.folder_options
                arguments = read_arguments(rest, with_values, stop=True)
                self._wrapped(arguments, row.folder_options, place, stdin)
                return
            for interpreter in row.interpreters:
                if (rest := after_prefix(words, interpreter.commands)) is not None:
                    self._interpreter(interpreter, rest, place, stdin)
                    return
            if program in row.makefiles:
                self._make(words[1:], row.makefiles[program], place)
        if program in column("script_runners"):
            self._package_scripts(words, place)

    def _wrapped(self, arguments: Arguments, folders: Strings, place: Place, stdin: str) -> None:
        for folder in arguments.values(folders):
            place = moved(self._tree, place, folder)
        words = arguments.operands
        if words and _DURATION.fullmatch(words[0]):
            words = words[1:]
        # `uv run` takes a script or a module in the place of a program.
        if arguments.has(["-m", "--module"]):
            words = ["python", "-m", *words]
        elif words and words[0].endswith(".py"):
            words = ["python", *words]
        if not arguments.has(["-v"]) or len(words) > 1:  # `command -v` only looks a program up.
            self.command(words, place, stdin)

    def _executable(self, word: str, place: Place) -> None:
        """Follow a program that is a file of the workspace."""
        paths = [f"{folder}/{word}" for folder in search_path(place, "PATH")]
        for path in [word] if "/" in word else paths:
            name = self._reach.add(path, place, self._reach.scripts)
            text = self._read(name)
            if not name or not text or "\0" in text:
                continue
            first_line = text.partition("\n")[0]
            if not first_line.startswith("#!") or re.search(r"\b(?:ba|da|z|k)?sh\b", first_line):
                self._code(
                    text, replace(place, script=name), errexit=sets_errexit(first_line.split())
                )
            elif "python" in first_line:
                self._reach.import_folders.add(posixpath.dirname(name))

    def _shell_script(self, word: str, place: Place, *, errexit: bool) -> None:
        if name := self._reach.add(word, place, self._reach.scripts):
            self._code(self._read(name), replace(place, script=name), errexit=errexit)

    def _interpreter(self, tool: Interpreter, words: list[str], place: Place, stdin: str) -> None:
        module_option = "-m" if tool.is_python else ""
        with_values = (*tool.values, *tool.loads, module_option)
        arguments = read_arguments(words, with_values, stop=True, last=module_option)
        script = next((word for word in arguments.operands[:1] if word != "-"), stdin)
        errexit = sets_errexit(words[: len(words) - len(arguments.operands)])
        for path in arguments.values(tool.loads):
            self._reach.add(path, place, self._reach.scripts)
        if arguments.has(tool.read_only):
            return
        if modules := arguments.values([module_option]):
            self._reach.add_import_folder(".", place)
            self._reach.add_module(modules[0], place, self._reach.scripts)
            self.command([modules[0], *arguments.operands], place)
        elif arguments.has(["--run"]):
            self._package_scripts(["npm", "run", *arguments.values(["--run"]), script], place)
        elif arguments.has(tool.test_options):
            loaded_files.add_tests(self._reach, arguments.operands, place)
        elif arguments.has(tool.inline):
            if tool.is_shell:
                self._code(script, place, errexit=errexit)
        elif script and tool.is_shell:
            self._shell_script(script, place, errexit=errexit)
        elif script:
            self._other_script(tool, script, place)

    def _other_script(self, tool: Interpreter, script: str, place: Place) -> None:
        for suffix in ("", *tool.suffixes):
            self._reach.add(script + suffix, place, self._reach.scripts)
        if tool.is_python:
            self._reach.add_import_folder(posixpath.dirname(script) or ".", place)

    def _make(self, words: Sequence[str], usual_names: Strings, place: Place) -> None:
        arguments = read_arguments(words, _MAKE_FILE_OPTIONS + _MAKE_FOLDER_OPTIONS)
        for folder in arguments.values(_MAKE_FOLDER_OPTIONS):
            place = moved(self._tree, place, folder)
        pending = arguments.values(_MAKE_FILE_OPTIONS) or self._up_to_existing(usual_names, place)
        makefile = Makefile()
        names: list[str] = []
        while pending and len(names) < _MAX_MAKEFILES:
            name = self._reach.add(pending.pop(0), place, self._reach.makefiles)
            if name and name not in names:
                names.append(name)
                pending += makefile.read(self._read(name))[:_MAX_MAKEFILES]
        targets = [word for word in arguments.operands if "=" not in word and not word.isdigit()]
        for line, is_used in makefile.commands(targets):
            is_judging = place.is_judging and is_used
            self._code(line, replace(place, script=names[0], is_judging=is_judging))

    def _up_to_existing(self, words: Sequence[str], place: Place) -> list[str]:
        """Return the first file that exists, and those before it, which would take its place."""
        for index, word in enumerate(words):
            name = locate(self._tree, word, place)
            if name and self._tree.exists(name):
                return list(words[: index + 1])
        return list(words)

    def _package_scripts(self, words: Sequence[str], place: Place) -> None:
        call = script_call(words)
        start = locate(self._tree, call.folder, place)
        nearest = [joined(folder, "package.json") or "" for folder in ancestors(start or "")]
        manifests = self._up_to_existing(nearest, Place(""))
        in_every_package = call.in_every_package or start is None
        if place.is_judging:
            for key in [None] if in_every_package else manifests:
                self._reach.package_scripts.setdefault(key, set()).update(call.names)
        followed = manifests[-1:]
        if in_every_package:
            followed += self._changed_packages()
        found = [self._run_package_scripts(name, call.names, place) for name in followed]
        if not any(found):
            self.command(call.operands, place)

    def _changed_packages(self) -> list[str]:
        """Return the `package.json` of each package in which something changed."""
        folders = {folder for name in self._changed for folder in ancestors(name)[1:]}
        names = (posixpath.join(folder, "package.json") for folder in sorted(folders))
        return [name for name in names if self._tree.exists(name)]

    def _run_package_scripts(self, manifest: str, patterns: list[str], place: Place) -> bool:
        """Follow the scripts that match, and say whether there is one."""
        try:
            scripts = dict(load_json(self._read(manifest))["scripts"])
        except (ValueError, KeyError, TypeError, RecursionError):
            return False
        inside = replace(place, folder=posixpath.dirname(manifest), script=manifest)
        names = [
            name for pattern in patterns for name in fnmatch.filter(map(str, scripts), pattern)
        ]
        for name in names:
            self._code(str(scripts.get(name)), inside)
        return bool(names)
