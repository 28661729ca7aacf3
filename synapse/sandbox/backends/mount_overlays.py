"""A script that mounts overlays in a mount namespace of its own, and then runs a program there.

    python -I -S mount_overlays.py [FOLDER OPTIONS memory|none]... -- PROGRAM [ARGUMENT]...

Bubblewrap can mount an overlay only from version 0.11, which most systems do not have yet.
The mounts end with the program, also after `kill -9`.
"""

import ctypes
import os
import sys

_CLONE_NEWNS = 0x00020000
_CLONE_NEWUSER = 0x10000000
_MS_REC = 0x4000
_MS_SLAVE = 0x80000
_FIRST_USER_NAMESPACE_INODE = 0xEFFFFFFD


def main(arguments: list[str]) -> None:
    """Mount each overlay, and replace this process with the program."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNS) != 0:
        _enter_user_namespace(libc)
    extra_options = ",userxattr"
    if _is_in_first_user_namespace():
        extra_options = ",redirect_dir=on"  # It lets a folder be renamed, and only root may ask.
    # Without this, the mounts could spread to the host.
    _require(libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None))
    while arguments[0] != "--":
        folder = os.fsencode(arguments.pop(0))
        options = os.fsencode(arguments.pop(0) + extra_options)
        may_use_memory = arguments.pop(0) == "memory"
        status = libc.mount(b"overlay", folder, b"overlay", ctypes.c_ulong(0), options)
        if status != 0 and may_use_memory:  # A container's own file system cannot hold a layer.
            _move_to_memory(libc, os.path.dirname(folder))
            status = libc.mount(b"overlay", folder, b"overlay", ctypes.c_ulong(0), options)
        _require(status)
    os.execve(arguments[1], arguments[1:], {})


def _move_to_memory(libc: ctypes.CDLL, parent: bytes) -> None:
    """Cover `parent` with a tmpfs that has the same folders, empty."""
    folders = {entry.path: entry.stat() for entry in os.scandir(parent)}
    _require(libc.mount(b"tmpfs", parent, b"tmpfs", ctypes.c_ulong(0), b"mode=0700"))
    for path, status in folders.items():
        os.mkdir(path)
        os.chmod(path, status.st_mode)
        if os.geteuid() == 0:
            os.chown(path, status.st_uid, status.st_gid)


def _is_in_first_user_namespace() -> bool:
    try:
        return os.stat("/proc/self/ns/user").st_ino == _FIRST_USER_NAMESPACE_INODE
    except FileNotFoundError:  # This kernel has no others.
        return True


def _enter_user_namespace(libc: ctypes.CDLL) -> None:
    """Enter new user and mount namespaces as the same user, who may mount in them."""
    uid = os.geteuid()
    gid = os.getegid()
    _require(libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
    settings = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "w", encoding="ascii") as file:
            file.write(text)


def _require(status: int) -> None:
    if status != 0:
        sys.exit(f"cannot mount an overlay: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    main(sys.argv[1:])
