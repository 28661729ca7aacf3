"""Finds what a shell's earlier commands have left running, from `/proc` in its sandbox."""

from collections.abc import Callable

from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.sandbox.shell import Shell

_SECONDS = 10

# Each command is a session of its own, and the script's parent adopts what a command leaves behind.
_SCRIPT = r"""
exec 2>/dev/null
read -r _ _ _ _ _ own_session _ </proc/$$/stat || exit
declare -A listeners members sessions
while read -r _ _ _ state _ _ _ _ _ inode _; do
    [ "$state" = 0A ] && listeners["socket:[$inode]"]=1
done < <(cat /proc/net/tcp /proc/net/tcp6)
for folder in /proc/[0-9]*; do
    read -r stat <"$folder/stat" || continue
    set -- ${stat##*) }
    [ "$1" = Z ] || [ "$4" = "$own_session" ] && continue
    members[$4]+=" ${folder#/proc/}"
    [ "$2" = "$PPID" ] && sessions[$4]=1
done
set -f
for session in "${!sessions[@]}"; do
    echo -n "session"
    for pid in ${members[$session]}; do
        [ "$pid" = "$session" ] && echo -n " leader"
        for word in $(QUOTING_STYLE=literal ls -l "/proc/$pid/fd"); do
            [ "${listeners[$word]}" ] && echo -n " listens"
        done
    done
    echo
done
"""


class Processes(Frozen):
    """The processes that one command has started, and that are still running."""

    is_left_behind: bool
    """Whether the command itself has ended, as `cmd &` does."""
    is_listening: bool
    """Whether any of them listens on a TCP port."""


async def find_processes(
    shell: Shell, report_refusals: Callable[[list[str]], None]
) -> list[Processes]:
    """Return the running processes by command, or nothing where there is no `/proc`."""
    if not shell.is_running or shell.is_stale:
        return []
    output = bytearray()
    try:
        result = await shell.run(_SCRIPT, _SECONDS, output.extend)
    except ToolError:
        return []
    report_refusals(result.refusals)
    if result.exit_code:
        return []
    lines = [line for line in output.splitlines() if line.startswith(b"session")]
    return [Processes(b"leader" not in line, b"listens" in line) for line in lines]
