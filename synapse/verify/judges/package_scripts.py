"""Which scripts of a `package.json` a command such as `npm test` runs."""

from collections.abc import Sequence

from synapse.core.frozen import Frozen
from synapse.verify.judges.arguments import program_name, read_arguments

_FOLDER_OPTIONS = ("--prefix", "--cwd", "--dir", "-C")
_SELECTING_OPTIONS = ("--workspace", "-w", "--filter", "-F", "--scope")
_WORKSPACE_OPTIONS = (*_SELECTING_OPTIONS, "--workspaces", "--recursive", "-r")
_RUN_EVERYWHERE = frozenset({"turbo", "lerna"})
_RUN_SEVERAL = frozenset({"turbo", "npm-run-all", "run-s", "run-p"})
_RUN = frozenset({"run", "run-script", "foreach"})
_INSTALL = frozenset({"ci", "install", "i", "clean-install"})
_ALIASES = {"t": "test", "tst": "test"}


class ScriptCall(Frozen):
    """A call of a package's scripts."""

    names: list[str]
    """Glob patterns of the scripts, with their `pre` and `post` scripts."""
    folder: str
    """Where the search for the package starts, from the command's folder."""
    in_every_package: bool
    operands: list[str]
    """What is left to run as a command, if the package has no such script."""


def script_call(words: Sequence[str]) -> ScriptCall:
    """Read a command whose program is a package manager or another runner of scripts."""
    program = program_name(words[0])
    words = ["--workspaces" if word == "-ws" else word for word in words[1:]]
    with_values = _FOLDER_OPTIONS + _SELECTING_OPTIONS
    arguments = read_arguments(words, with_values)
    operands = arguments.operands
    in_every_package = program in _RUN_EVERYWHERE or arguments.has(_WORKSPACE_OPTIONS)
    if operands[:1] in (["workspace"], ["workspaces"]):
        in_every_package = True
        operands = operands[2:]
    if operands and operands[0] in _RUN:
        operands = operands[1:]
    if not operands or operands[0] in _INSTALL:
        called = ["install", "prepare"]
    elif program in _RUN_SEVERAL:
        called = operands
    else:
        called = [_ALIASES.get(operands[0], operands[0])]
    names = [prefix + name for name in called for prefix in ("pre", "", "post")]
    folders = arguments.values(_FOLDER_OPTIONS) or ["."]
    is_command = bool(operands) and operands[0] in words and program != "npm"
    command = words[words.index(operands[0]) :] if is_command else []
    return ScriptCall(names, folders[-1], in_every_package, command)
