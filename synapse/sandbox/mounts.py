"""The file system that a sandbox sees, derived from the boundary. It belongs to no backend."""

import os
import socket
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from synapse.core.frozen import Frozen
from synapse.policy.boundary import DEPENDENCY_FOLDERS, Boundary, is_secret_name
from synapse.sandbox.toolchains import SYSTEM_FOLDERS
from synapse.workspace.copy import WorkspaceCopy
from synapse.workspace.files import walk

# An allowlist, because root can read /etc/shadow and SSH host keys without any capability.
_ETC = (
    *("alternatives", "passwd", "group", "nsswitch.conf", "localtime", "timezone"),
    *("os-release", "debian_version", "mime.types", "protocols", "services", "terminfo", "fonts"),
    *("ca-certificates", "crypto-policies", "perl", "php", "R"),
)
_ETC_STARTS = ("ld.so.", "python3", "java", "chromium")
_ETC_NESTED = (
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs"),
    *("maven/m2.conf", "maven/logging"),
)
MASK = Path(__file__).with_name("mask.txt")
"""What a secret file reads as. A comment suits dotenv loaders, which an error would crash."""


class Mount(Frozen):
    kind: Literal["read", "write", "scratch", "hidden", "mask", "link", "file", "pin"]
    """`scratch` and `hidden` are empty and private, and only the first can be written.
    A `pin` is a folder that cannot be renamed or removed."""
    path: Path
    content: bytes = b""
    """What a `file` holds, or where a `link` points."""
    source: Path | None = None
    """What is shown at `path`, if that is not `path` itself."""


def system_mounts() -> list[Mount]:
    """The host's programs and libraries, for a backend that has no image."""
    etc = Path("/etc")
    shown = [etc / name for name in os.listdir(etc) if name in _ETC or name.startswith(_ETC_STARTS)]
    shown += [etc / name for name in _ETC_NESTED]
    mounts = []
    for folder in SYSTEM_FOLDERS:
        if folder.is_symlink():
            mounts.append(Mount("link", folder, os.fsencode(folder.readlink())))
        else:
            shown.append(folder)
    mounts += [Mount("read", path) for path in _outermost(shown)]
    hosts = f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n"
    return [*mounts, Mount("file", etc / "hosts", hosts.encode())]


def private_mounts(home: Path, toolchains: Iterable[Path]) -> list[Mount]:
    scratch = [Mount("scratch", path) for path in (Path("/tmp"), Path("/var/tmp"), home)]
    return [*scratch, *(Mount("read", path) for path in _outermost(toolchains))]


def toolchain_masks(folders: Iterable[Path]) -> list[Mount]:
    """People keep a `.env` or a repository beside their scripts, in a folder that is on PATH."""
    mounts = []
    for entry in walk(folders):
        if entry.name == ".git" and entry.is_dir(follow_symlinks=False):
            mounts.append(Mount("hidden", Path(entry.path)))
        elif is_secret_name(entry.name) and entry.is_file(follow_symlinks=False):
            is_own = DEPENDENCY_FOLDERS.isdisjoint(Path(entry.path).parts)
            mounts += [Mount("mask", Path(entry.path))] if is_own else []
    return mounts


def workspace_mounts(
    boundary: Boundary, read_only: Collection[Path] = (), secrets: Collection[Path] = ()
) -> list[Mount]:
    roots = _outermost(boundary.roots)
    hidden = [path for path in _outermost(boundary.hidden) if any(map(path.is_relative_to, roots))]
    protected = [path for path in boundary.protected if not path.is_symlink()]
    locked = [
        path
        for path in _outermost((*protected, *boundary.git_dirs, *read_only))
        if not any(map(path.is_relative_to, hidden))
    ]
    # Without these, `mv` on a parent would free a locked path, or unmask it for the next sandbox.
    parents = {parent for path in (*hidden, *locked, *secrets) for parent in path.parents}
    inside = [path for path in parents if not set(path.parents).isdisjoint(roots)]
    pinned = [path for path in inside if {path, *path.parents}.isdisjoint(locked)]
    return [
        *(Mount("pin", path) for path in pinned if boundary.writable),
        *(Mount("write" if boundary.writable else "read", path) for path in roots),
        *(
            Mount("read", path)
            for path in (*locked, *boundary.readable, *_outermost(boundary.skills))
        ),
        *(Mount("hidden", path) for path in hidden),
        *(Mount("mask", path) for path in secrets),
    ]


def from_copy(mounts: list[Mount], copy: WorkspaceCopy) -> list[Mount]:
    """The same view, with all that can be written taken from the copy."""
    locked = {mount.path for mount in mounts if mount.kind == "read"}
    return [
        *(
            replace(m, source=copy.path_for(m.path)) if m.kind in ("write", "pin") else m
            for m in mounts
        ),
        *(Mount("read", path) for path in copy.shared_paths if path not in locked),
    ]


def read_only(mounts: list[Mount]) -> list[Mount]:
    """The same view, in which only scratch folders can be written."""
    return [replace(m, kind="read") if m.kind == "write" else m for m in mounts if m.kind != "pin"]


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """The paths that exist and lie in no other. Mounting a missing one would leave it behind."""
    existing = {path for path in paths if os.path.exists(path)}
    return sorted(path for path in existing if existing.isdisjoint(path.parents))
