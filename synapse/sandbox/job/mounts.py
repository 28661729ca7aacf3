"""Turns the job's files into mounts, with the credentials among them covered."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from synapse.config.ecosystems import all_ecosystems
from synapse.policy.boundary import DEPENDENCY_FOLDERS, TMP, is_secret_name
from synapse.sandbox.job.credentials import without_url_credentials
from synapse.sandbox.job.files import JobFiles
from synapse.sandbox.mounts import Mount
from synapse.sandbox.toolchains import SYSTEM_FOLDERS
from synapse.workspace.files import is_within, real_path, walk

_MAX_COVERS = 200
"""The number of mounts is limited. A folder that would need more than these is left out."""
_MAX_RECORD_BYTES = 2**20
_CREDENTIAL_NAMES = (".npmrc", ".yarnrc.yml", "pip.conf", "credentials", "credentials.toml")


def job_mounts(files: JobFiles, home: Path, toolchains: Collection[Path]) -> list[Mount]:
    """Return the mounts of the job's files, with each cache read-only.

    `toolchains` are the other paths that a sandbox shows, apart from the system folders.
    """
    others = [*SYSTEM_FOLDERS, *toolchains]
    shown = _shown_paths(files, others)
    secrets = {real_path(path): text for path, text in _secrets(files, toolchains)}
    mounts: dict[Path, Mount] = {}
    for path, source in shown.items():
        covers = list(_covers(path, source, secrets))
        if len(covers) <= _MAX_COVERS:
            mounts[path] = Mount("read", path, source=source)
            mounts.update((cover.path, cover) for cover in covers)
    for path in others:
        if not path.is_symlink() or path not in SYSTEM_FOLDERS:
            mounts.update((cover.path, cover) for cover in _covers(path, real_path(path), secrets))

    taken = [*others, *mounts]
    for path, text in files.settings.items():
        if text and not is_within(path, taken):
            mounts[path] = Mount("file", path, _encoded(text))
    for path in files.empty_folders():
        if not is_within(path, (*taken, home, TMP)):
            mounts[path] = Mount("scratch", path)
    return list(mounts.values())


def writable_parents(mounts: list[Mount], home: Path) -> list[Mount]:
    """Return a scratch folder for each folder between a scratch folder and a mount inside it.

    A backend makes those folders for Synapse's own user, and commands may run as another.
    """
    scratch = {home} | {mount.path for mount in mounts if mount.kind == "scratch"}
    others = {mount.path for mount in mounts} - scratch
    outermost = [path for path in others if others.isdisjoint(path.parents)]
    parents = {parent for path in outermost for parent in path.parents} - scratch
    inside = [path for path in parents if is_within(path, scratch - {TMP})]
    return [Mount("scratch", path) for path in sorted(inside)]


def _shown_paths(files: JobFiles, others: Collection[Path]) -> dict[Path, Path]:
    """Return the host's path for each path to mount, leaving out what another mount shows."""
    shown: dict[Path, Path] = {}
    for path in sorted(files.caches | files.readable):
        source = real_path(path)
        is_cache = path in files.caches
        is_inside = any(each in path.parents for each in (*others, *shown))
        if is_inside and source != path:
            path = source  # The link is shown already, and nothing can be mounted on it.
        is_repeated = is_within(path, files.caches.intersection(shown))
        if not is_cache:
            is_repeated = is_within(path, (*shown, *SYSTEM_FOLDERS))
        if os.path.exists(source) and not is_repeated:
            shown[path] = source
    return shown


def _secrets(files: JobFiles, toolchains: Collection[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each path that must not be shown as it is, with the text to show in its place."""
    for path in files.credentials:
        yield path, ""
    globs = [glob for row in all_ecosystems() for glob in row.remotes]
    for path in files.locations.existing(globs):
        text = _read_record(path)
        cleaned = without_url_credentials(text)
        if cleaned != text:
            yield path, cleaned
    unsearched = [
        path
        for path in files.unsearched
        if DEPENDENCY_FOLDERS.isdisjoint(path.parts) and not is_within(path, toolchains)
    ]
    for path in _secret_files(unsearched):
        yield path, ""
    yield from files.settings.items()


def _secret_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the secret files, repositories and sockets below some folders."""
    for entry in walk(paths):
        if entry.name == ".git" and not entry.is_symlink():
            yield Path(entry.path)
        elif entry.is_file(follow_symlinks=False):
            is_secret = is_secret_name(entry.name) or entry.name in _CREDENTIAL_NAMES
            if is_secret and DEPENDENCY_FOLDERS.isdisjoint(entry.path.split(os.sep)):
                yield Path(entry.path)
        elif not (entry.is_symlink() or entry.is_dir()):
            yield Path(entry.path)  # A socket can be connected to through a read-only mount.


def _covers(path: Path, source: Path, secrets: dict[Path, str]) -> Iterator[Mount]:
    """Yield the mounts that cover the secrets in `source`, which is mounted at `path`."""
    prefix = f"{source}/"
    for secret, text in secrets.items():
        if not str(secret).startswith(prefix) or not os.path.exists(secret):
            continue
        target = path / secret.relative_to(source)
        if os.path.isdir(secret):
            yield Mount("scratch", target)
        elif is_secret_name(secret.name):
            yield Mount("mask", target)
        else:
            yield Mount("file", target, _encoded(text))


def _read_record(path: Path) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(path, "rb") as file:
            return os.fsdecode(file.read(_MAX_RECORD_BYTES))
    except OSError:
        return ""


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
