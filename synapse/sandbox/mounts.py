"""The file system that a sandbox sees, derived from the boundary. It belongs to no backend."""

import fnmatch
import os
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from synapse.policy.boundary import DEPENDENCY_FOLDERS, Boundary, Zone, is_secret_name
from synapse.sandbox.toolchains import SYSTEM_FOLDERS
from synapse.workspace.files import real

# An allowlist, because root can read /etc/shadow and SSH host keys without any capability.
_ETC = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "localtime", "timezone"),
    *("os-release", "debian_version", "mime.types", "protocols", "services", "terminfo", "fonts"),
    *("ca-certificates", "crypto-policies", "python3*", "java*", "perl", "php", "R", "chromium*"),
)
_ETC_NESTED = (
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs"),
    *("maven/m2.conf", "maven/logging"),
)
MASK = Path(__file__).with_name("mask.txt")
"""What a secret file reads as. A comment suits dotenv loaders, which an error would crash."""


@dataclass(frozen=True)
class Mount:
    kind: Literal["read", "write", "scratch", "hidden", "mask", "link", "file"]
    """`scratch` and `hidden` are empty and private, and only the first can be written."""
    path: Path
    content: bytes = b""
    """What a `file` holds, or where a `link` points."""


def system_mounts(home: Path, toolchains: Iterable[Path]) -> list[Mount]:
    etc = Path("/etc")
    names = os.listdir(etc)
    shown = [etc / name for pattern in _ETC for name in fnmatch.filter(names, pattern)]
    shown += [etc / name for name in _ETC_NESTED]
    mounts = [Mount("scratch", path) for path in (Path("/tmp"), Path("/var/tmp"), home)]
    for folder in SYSTEM_FOLDERS:
        if folder.is_symlink():
            mounts.append(Mount("link", folder, os.fsencode(folder.readlink())))
        else:
            shown.append(folder)
    mounts += [Mount("read", path) for path in _outermost([*shown, *toolchains])]
    hosts = f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n"
    return [*mounts, Mount("file", etc / "hosts", hosts.encode())]


def workspace_mounts(boundary: Boundary, nested_git: Iterable[Path] = ()) -> list[Mount]:
    root = boundary.root
    hidden = [path for path in _outermost(boundary.hidden) if path.is_relative_to(root)]
    locked = [
        path
        for path in _outermost((*boundary.protected, *boundary.git_dirs, *nested_git))
        if not any(map(path.is_relative_to, hidden))
    ]
    # A mount point cannot be renamed. Without these, `mv` on a parent would free a locked path.
    parents = {p for path in hidden + locked for p in path.parents if root in p.parents}
    parents = {path for path in parents if not any(map(path.is_relative_to, locked))}
    return [
        *(Mount("write" if boundary.writable else "read", path) for path in (root, *parents)),
        *(Mount("read", path) for path in (*locked, *boundary.readable)),
        *(Mount("hidden", path) for path in hidden),
    ]


def survey(boundary: Boundary) -> tuple[list[Mount], list[Path]]:
    """Walk the workspace for secret files to mask, and for the `.git` of nested repositories."""
    secrets, nested_git = set(), []
    folders = [str(boundary.root)]
    closed = set(map(str, (*boundary.hidden, *boundary.git_dirs)))
    while folders:
        for entry in _entries(folders.pop()):
            if entry.name == ".git":
                nested_git += [] if entry.is_symlink() else [Path(entry.path)]
            elif entry.is_dir(follow_symlinks=False):
                if entry.name not in DEPENDENCY_FOLDERS and entry.path not in closed:
                    folders.append(entry.path)
            elif is_secret_name(entry.name) and os.path.isfile(entry.path):
                secrets.add(real(entry.path))
    inside = [path for path in secrets if boundary.zone(path) not in (Zone.OUTSIDE, Zone.GIT)]
    return [Mount("mask", path) for path in inside], nested_git


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """The paths that exist and lie in no other. Mounting a missing one would leave it behind."""
    existing = {path for path in paths if os.path.exists(path)}
    return sorted(path for path in existing if existing.isdisjoint(path.parents))
