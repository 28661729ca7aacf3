"""A script that prepares what Bubblewrap lacks when root runs it in a container, and then runs it.

    python -I -S enter_namespaces.py [proc] [users] -- PROGRAM [ARGUMENT]...

Both steps happen in new namespaces, which end with the program.
"""

import ctypes
import os
import sys

_CLONE_NEWNS = 0x00020000
_CLONE_NEWUSER = 0x10000000
_MS_NOSUID_NODEV_NOEXEC = 0xE
_MS_REC = 0x4000
_MS_SLAVE = 0x80000


def main(arguments: list[str]) -> None:
    """Take each step that is named, and replace this process with the program."""
    libc = ctypes.CDLL(None, use_errno=True)
    steps = arguments[: arguments.index("--")]
    program = arguments[len(steps) + 1 :]
    try:
        if "proc" in steps:
            _mount_whole_proc(libc)
        if "users" in steps:
            _enter_namespace_with_all_users(libc)
    except OSError as error:
        sys.exit(f"cannot make a namespace: {error.strerror}")
    os.execve(program[0], program, {})


def _mount_whole_proc(libc: ctypes.CDLL) -> None:
    """Mount a /proc of which no part is covered. This needs CAP_SYS_ADMIN.

    The kernel lets a user namespace mount a /proc of its own only beside such a one.
    Commands never see this one, and theirs gets the container's masks again.
    """
    _require(libc.unshare(_CLONE_NEWNS))
    _require(libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None))
    flags = ctypes.c_ulong(_MS_NOSUID_NODEV_NOEXEC)
    _require(libc.mount(b"proc", b"/proc", b"proc", flags, None))


def _enter_namespace_with_all_users(libc: ctypes.CDLL) -> None:
    """Enter a user namespace in which every user and group keeps its id.

    Bubblewrap's own has only root, so commands could not run as the workspace's owner there.
    """
    entered_read, entered_write = os.pipe()
    if os.fork() == 0:  # Only a process that stays outside may write such a map.
        os.close(entered_write)
        if os.read(entered_read, 1):
            _map_every_id(os.getppid())
        os._exit(0)
    _require(libc.unshare(_CLONE_NEWUSER))
    os.write(entered_write, b"+")
    _, status = os.wait()
    if status != 0:
        sys.exit(1)


def _map_every_id(pid: int) -> None:
    for name in ("uid_map", "gid_map"):
        with open(f"/proc/self/{name}", encoding="ascii") as own_map:
            ranges = [line.split() for line in own_map]
        with open(f"/proc/{pid}/{name}", "w", encoding="ascii") as new_map:
            new_map.write("".join(f"{first} {first} {count}\n" for first, _, count in ranges))


def _require(status: int) -> None:
    if status != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


if __name__ == "__main__":
    main(sys.argv[1:])
