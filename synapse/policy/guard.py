"""Stops the few host commands that wreck a machine. It is a seat belt, and no boundary.

It names whole commands with their targets, so that `rm -rf build` and `ruff format` pass.
"""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from synapse.policy.commands import possible_commands

_SYSTEM = frozenset(
    f"/{name}"
    for name in "bin boot dev etc home lib lib64 opt root sbin srv usr var "  # noqa: SIM905
    "Applications Library System Users".split()
)
_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd[a-z]|nvme\d|mmcblk\d|r?disk\d|md\d|dm-\d|mapper/).*")
_DISK_TOOLS = re.compile(r"mkfs(\.\w+)?|mke2fs|mkswap|wipefs|shred|blkdiscard")
_POWER = frozenset({"shutdown", "reboot", "halt", "poweroff"})
_FORK_BOMB = re.compile(r"(?:^|[;&\s])([\w:]{1,20})\(\) ?\{ ?\1 ?\| ?\1 ?& ?\} ?; ?\1")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|(?<!\S)#.*""")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?(['"]?)(\w+)\1""")


def catastrophe(text: str, home: Path, roots: Sequence[Path]) -> str | None:
    """What `text` would do to the host, if that is beyond repair."""
    text = _QUOTED_OR_COMMENT.sub(_only_code, _without_here_documents(text))
    if _FORK_BOMB.search(text):
        return "exhaust the machine's processes"
    vital = {"/", str(home), *_SYSTEM, *(str(path) for root in roots for path in root.parents)}
    for program, *arguments in possible_commands(text):
        options = [word for word in arguments if word.startswith("-")]
        targets = [_place(word, home) for word in arguments if not word.startswith("-")]
        is_recursive = any(re.fullmatch(r"--recursive|-[a-zA-Z]*[rR][a-zA-Z]*", o) for o in options)
        sweeps = program in ("rm", "chmod", "chown", "chgrp") and is_recursive
        sweeps |= program == "find" and options == ["-delete"]
        if sweeps and (hit := vital.intersection(targets)):
            return f"destroy {min(hit)}"
        if disk := _written_disk(program, arguments):
            return f"overwrite the disk {disk}"
        if _stops_the_machine(program, arguments):
            return "stop the machine, or all of your processes"
    return None


def _place(word: str, home: Path) -> str:
    """The folder that a word names, or whose whole contents it names."""
    word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(home), word)
    return posixpath.normpath(
        re.sub("/+", "/", word.removesuffix("*") if word.endswith("/*") else word)
    )


def _written_disk(program: str, arguments: list[str]) -> str | None:
    written = [word for before, word in pairwise(arguments) if ">" in before]
    if program == "dd":
        written += [word.removeprefix("of=") for word in arguments if word.startswith("of=")]
    elif _DISK_TOOLS.fullmatch(program):
        written += arguments
    return next(filter(_DISK.fullmatch, written), None)


def _stops_the_machine(program: str, arguments: list[str]) -> bool:
    if program == "kill":
        return len(arguments) > 1 and arguments[-1] == "-1" and arguments[0] not in ("-0", "-l")
    action = arguments[0] if program == "systemctl" and arguments else program
    return action in _POWER and not {"--help", "-c"}.intersection(arguments)


def _only_code(match: re.Match[str]) -> str:
    """A comment runs nothing, and neither does what looks like a substitution in single quotes."""
    if match[0].startswith("'"):
        return match[0].replace("`", "").replace("$(", "")
    return "" if match[0].startswith("#") else match[0]


def _without_here_documents(text: str) -> str:
    """Their lines are data, such as a script that is only being written."""
    kept, end = [], None
    for line in text.split("\n"):
        if end is None:
            kept.append(line)
            end = (opening := _HERE_DOCUMENT.search(line)) and opening[2]
        elif line.strip() == end:
            end = None
    return "\n".join(kept)
