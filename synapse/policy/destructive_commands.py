"""Recognising the few host commands that would wreck a machine.

This guards against accidents, and is not a security boundary. It matches whole commands with their
targets, so that `rm -rf build` and `ruff format` pass.
"""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from synapse.policy.commands import possible_commands

_SYSTEM_FOLDERS = frozenset(
    f"/{name}"
    for name in "bin boot dev etc home lib lib64 opt root sbin srv usr var "  # noqa: SIM905
    "Applications Library System Users".split()
)
_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd[a-z]|nvme\d|mmcblk\d|r?disk\d|md\d|dm-\d|mapper/).*")
_DISK_TOOLS = re.compile(r"mkfs(\.\w+)?|mke2fs|mkswap|wipefs|shred|blkdiscard")
_POWER_COMMANDS = frozenset({"shutdown", "reboot", "halt", "poweroff"})
_FORK_BOMB = re.compile(r"(?:^|[;&\s])([\w:]{1,20})\(\) ?\{ ?\1 ?\| ?\1 ?& ?\} ?; ?\1")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|(?<!\S)#.*""")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?(['"]?)(\w+)\1""")


def describe_harm(text: str, home: Path, roots: Sequence[Path]) -> str | None:
    """Describe the irreparable harm that a command line would do to the host, or return None."""
    text = _QUOTED_OR_COMMENT.sub(_strip_inert_text, _without_here_documents(text))
    if _FORK_BOMB.search(text):
        return "exhaust the machine's processes"
    above_workspace = [str(parent) for root in roots for parent in root.parents]
    vital_folders = {"/", str(home), *_SYSTEM_FOLDERS, *above_workspace}
    for program, *arguments in possible_commands(text):
        options = [word for word in arguments if word.startswith("-")]
        targets = [_target_folder(word, home) for word in arguments if not word.startswith("-")]
        vital_targets = vital_folders.intersection(targets)
        if vital_targets and _affects_whole_tree(program, options):
            return f"destroy {min(vital_targets)}"
        if disk := _written_disk(program, arguments):
            return f"overwrite the disk {disk}"
        if _stops_the_machine(program, arguments):
            return "stop the machine, or all of your processes"
    return None


def _affects_whole_tree(program: str, options: list[str]) -> bool:
    """Return whether a command deletes, or changes the permissions of, all below its targets."""
    if program in ("rm", "chmod", "chown", "chgrp"):
        return any(
            re.fullmatch(r"--recursive|-[a-zA-Z]*[rR][a-zA-Z]*", option) for option in options
        )
    return program == "find" and options == ["-delete"]


def _target_folder(word: str, home: Path) -> str:
    """Return the folder that an argument names, or whose whole contents it names."""
    path = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(home), word)
    if path.endswith("/*"):
        path = path.removesuffix("*")
    return posixpath.normpath(re.sub("/+", "/", path))


def _written_disk(program: str, arguments: list[str]) -> str | None:
    """Return the disk device that a command would write to, if there is one."""
    written = [word for before, word in pairwise(arguments) if ">" in before]
    if program == "dd":
        written += [word.removeprefix("of=") for word in arguments if word.startswith("of=")]
    elif _DISK_TOOLS.fullmatch(program):
        written += arguments
    for path in written:
        if _DISK.fullmatch(path):
            return path
    return None


def _stops_the_machine(program: str, arguments: list[str]) -> bool:
    if program == "kill":  # The process id -1 means every process.
        return len(arguments) > 1 and arguments[-1] == "-1" and arguments[0] not in ("-0", "-l")
    action = program
    if program == "systemctl" and arguments:
        action = arguments[0]
    return action in _POWER_COMMANDS and not {"--help", "-c"}.intersection(arguments)


def _strip_inert_text(match: re.Match[str]) -> str:
    """Remove a comment, or the substitution marks inside single quotes. Neither runs anything."""
    text = match[0]
    if text.startswith("'"):
        return text.replace("`", "").replace("$(", "")
    if text.startswith("#"):
        return ""
    return text


def _without_here_documents(text: str) -> str:
    """Remove the bodies of here-documents. They are data, such as a script being written."""
    kept = []
    delimiter = None
    for line in text.split("\n"):
        if delimiter is None:
            kept.append(line)
            if opening := _HERE_DOCUMENT.search(line):
                delimiter = opening[2]
        elif line.strip() == delimiter:
            delimiter = None
    return "\n".join(kept)
