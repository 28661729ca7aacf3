"""Telling which commands of a script are run for their exit status, and which for their output."""

import re
from collections.abc import Sequence

from synapse.verify.judges.shell import CLOSERS, OPENERS, SUBSTITUTED, Command

_ONLY_SHOW = frozenset({"cat", "tee", "tail", "head", "ts", "echo", "printf", "rm", "mv", "cp"})
"""Programs that compare nothing, so what is given to them is a log."""
_PASS_STATUS_ON = CLOSERS | {"then", "do", "else", "elif", ""}
_ERREXIT = re.compile(r"-[a-df-z]*e[a-z]*|errexit")
_END = Command()


def sets_errexit(options: Sequence[str]) -> bool:
    """Say whether a shell with these options stops at the first command that fails."""
    return any(_ERREXIT.fullmatch(option) for option in options)


def status_is_used(commands: Sequence[Command], *, errexit: bool) -> list[bool]:
    """Say for each command whether its exit status is what the script wants of it."""
    errexit = errexit or any(
        sets_errexit(command.words) for command in commands if command.program == "set"
    )
    used = []
    # The script is read from its end, since what follows a command shows what it is for.
    following = _END
    compared_files: set[str] = set()
    is_compared_block = [False]
    is_compared = False
    for command in reversed(commands):
        is_piped = command.ending == "|" and (is_compared or following.program not in _ONLY_SHOW)
        is_compared = (
            is_compared_block[-1]
            or is_piped
            or command.ending == SUBSTITUTED
            or command.stdout in compared_files
        )
        used.append(not is_compared and not _is_ignored(command, following, errexit))
        if command.program in CLOSERS:
            is_compared_block.append(is_compared)
        elif command.program in OPENERS and len(is_compared_block) > 1:
            is_compared_block.pop()
        if is_compared or command.program not in _ONLY_SHOW:
            compared_files |= {*command.words[1:], command.stdin} - {"", "/dev/null"}
        following = command
    return used[::-1]


def _is_ignored(command: Command, following: Command, errexit: bool) -> bool:
    if command.ending == "&":
        return True
    if command.ending == "||":
        return following.program in ("true", ":")
    if command.ending != ";" or errexit or command.program == "exec":
        return False
    reads_status = following.words == ["exit"] or any("$?" in word for word in following.words)
    return not reads_status and following.program not in _PASS_STATUS_ON
