"""Reads Codex's forms of a shell command: a list of words, and a patch for `apply_patch`."""

import posixpath
import re
import shlex

from synapse.agent.habits.signs import PATCH_START
from synapse.core.errors import ToolError
from synapse.core.messages import Json

PATCH_PROGRAMS = ("apply_patch", "applypatch")
_SHELL = re.compile(r"(/usr)?/bin/(ba)?sh|(ba)?sh")
_SCRIPT_OPTIONS = (["-c"], ["-lc"], ["-cl"], ["-l", "-c"])

_PROGRAM = f"(?:{'|'.join(PATCH_PROGRAMS)})"
_LITERAL_WORD = r"""(?:'[^']*' | "[^"$`\\]*" | \\. | [^\s'"$`\\;|&<>()*?~])++"""
_CHANGE_OF_FOLDER = re.compile(rf"cd[ \t]+(?P<folder>{_LITERAL_WORD})[ \t]*&&\s*", re.VERBOSE)
_HERE = r"""<<(?P<dash>-?)[ \t]*+\\?(?P<quote>['"]?)(?P<end>[\w-]+)(?P=quote)[ \t]*+"""
_HERE_DOCUMENTS = (
    re.compile(rf"{_PROGRAM}[ \t]*{_HERE}\r?\n"),
    re.compile(rf"cat[ \t]*{_HERE}\|[ \t]*{_PROGRAM}[ \t]*\r?\n"),
)
_QUOTED_ARGUMENT = re.compile(rf"{_PROGRAM}[ \t]+(?P<patch>{_LITERAL_WORD})", re.VERBOSE)
_SEND_ALONE = (
    "Not run: apply_patch is a tool here, and no program. "
    "Call apply_patch(input) with only the patch, and run any other command in a call of its own."
)


def command_text(argv: list[str]) -> str:
    """Return the command that a list of words runs, which is what rules are matched against."""
    if len(argv) == 1:
        return argv[0]  # Models put a whole command line into a list of one.
    if _SHELL.fullmatch(argv[0]) and argv[1:-1] in _SCRIPT_OPTIONS:
        return argv[-1]
    return shlex.join(argv)


def patch_arguments(arguments: Json) -> Json | None:
    """Return the arguments of `apply_patch`, if those of a shell call only apply a patch.

    Raise `ToolError` if the command starts with a patch, and then does more.
    """
    command = arguments.get("command")
    workdir = arguments.get("workdir", "")
    if not (isinstance(command, str) and isinstance(workdir, str) and PATCH_START in command):
        return None
    command = command.strip()
    if change := _CHANGE_OF_FOLDER.match(command):
        workdir = posixpath.join(workdir, _unquoted(change["folder"]))
        command = command[change.end() :]
    patch = _patch_in(command)
    if patch is None:
        return None
    used = ("command", "workdir", "timeout", "background")
    others = {name: value for name, value in arguments.items() if name not in used}
    if workdir:
        others["workdir"] = workdir
    return others | {"input": patch}


def _patch_in(command: str) -> str | None:
    """Return the patch that a command gives to `apply_patch`, or None if it runs something else."""
    for pattern in _HERE_DOCUMENTS:
        if start := pattern.match(command):
            return _here_document(command[start.end() :], start["end"], bool(start["dash"]))
    if quoted := _QUOTED_ARGUMENT.fullmatch(command):
        return _unquoted(quoted["patch"])
    if re.match(rf"{_PROGRAM}[\s<]", command):
        raise ToolError(_SEND_ALONE)
    return None


def _here_document(text: str, end: str, strips_tabs: bool) -> str:
    """Return the text before the line `end`. As in Codex, nothing in it is expanded."""
    lines = text.split("\n")
    if strips_tabs:
        lines = [line.lstrip("\t") for line in lines]
    ends = (index for index, line in enumerate(lines) if line.removesuffix("\r") == end)
    last = next(ends, len(lines))
    if lines[last + 1 :]:
        raise ToolError(_SEND_ALONE)
    return "".join(f"{line}\n" for line in lines[:last])


def _unquoted(word: str) -> str:
    """Remove the quotes of one literal word. `shlex` would take quadratic time over a long one."""
    quoted = re.compile(r"""'([^']*)'|"([^"]*)"|\\(.)""")
    return quoted.sub(lambda part: part[1] or part[2] or part[3] or "", word)
