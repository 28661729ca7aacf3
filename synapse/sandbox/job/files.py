"""`JobFiles`: the caches, settings and other paths of the job that a sandbox is shown."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from synapse.config.ecosystems import SettingsFiles, all_ecosystems
from synapse.config.fields import names_a_credential
from synapse.config.process_env import ProcessEnv
from synapse.policy.boundary import Boundary, is_secret_name
from synapse.sandbox.job.credentials import holds_credential, read_start
from synapse.sandbox.job.locations import Locations
from synapse.sandbox.toolchains import SYSTEM_FOLDERS, is_safe_to_mount
from synapse.workspace.files import is_within, passes_through_link, real_path

_NEVER_SHOWN = tuple(map(Path, ("/etc", "/run", "/proc", "/sys", "/dev", "/boot")))


class JobFiles:
    """Finds the job's files once, before any command has run.

    Args:
        env: The environment of the Synapse process.
        boundary: The workspace's boundary.
        variables: The variables that the sandbox gets.
        secrets: The values that no settings file may bring in.
    """

    def __init__(
        self,
        env: ProcessEnv,
        boundary: Boundary,
        variables: Mapping[str, str],
        secrets: Collection[str],
    ) -> None:
        self._env = env
        self._boundary = boundary
        self._secrets = secrets
        self.locations = Locations(variables, env.home)
        self.settings: dict[Path, str] = {}
        """The cleaned text of each settings file."""
        self.caches: set[Path] = set()
        """The folders that are writable on a layer."""
        self.readable: set[Path] = set()
        """The files and folders that are read-only."""
        self.unsearched: set[Path] = set()
        """Those of both that may hold anything, and so must be searched for secret files."""

        named = [path for kind in _settings_kinds() for path in self._read_settings(kind)]
        rows = all_ecosystems()
        self.credentials = self.locations.existing(t for row in rows for t in row.credentials)
        self._closed = {*_NEVER_SHOWN, *map(real_path, [*self.credentials, *self.settings])}
        for row in rows:
            self.caches.update(filter(self._is_cache, self.locations.existing(row.caches)))
            self.readable.update(filter(self._may_show, self.locations.existing(row.installed)))
        # A location in a system folder can be read already, and its tool must write to it.
        in_system = [path for path in self.locations.moved() if is_within(path, SYSTEM_FOLDERS)]
        self.caches.update(filter(self._is_cache, in_system))
        self._add_readable([*named, *_named_paths(variables)])

    def add_folder(self, text: str) -> bool:
        """Show a folder of the user's config like a cache. Return whether it can be shown."""
        path = Path(self.locations.expand(text))
        if not os.path.exists(path) or is_within(path, self._boundary.roots):
            return True
        if not self._is_cache(path):
            return False
        self.caches.add(path)
        self.unsearched.add(path)
        return True

    def add_variable(self, name: str, value: str) -> None:
        """Show the paths in a variable that the user passed in, unless they may be credentials."""
        is_temporary = "TMP" in name or "TEMP" in name.split("_")  # Other steps leave keys there.
        if is_temporary or names_a_credential(name) or self.locations.knows(name):
            return
        home = self._env.home
        for path in _absolute_paths(value.split(os.pathsep)):
            source = real_path(path)
            # Programs keep their logins in the hidden entries of home, as in KUBECONFIG.
            if not (str(source).startswith(f"{home}/.") or self._is_secret_file(source)):
                self._add_readable([path])

    def empty_folders(self) -> list[Path]:
        """Return the moved locations, which tools expect to be able to write to."""
        files = self.locations.paths(name for kind in _settings_kinds() for name in kind.files)
        return [
            path
            for path in self.locations.moved()
            if not (path in files or os.path.isfile(path))
            and not is_within(real_path(path), _NEVER_SHOWN)
            and self._is_apart(path)
        ]

    def _read_settings(self, kind: SettingsFiles) -> Iterator[Path]:
        """Clean the files of one kind, and yield the paths that they name."""
        for path in self.locations.existing(kind.files):
            if os.path.isfile(path) and self._is_apart(path):
                from synapse.sandbox.job.settings import read_cleaned

                cleaned = read_cleaned(path, kind, self._secrets)
                self.settings[path] = cleaned.text
                for key, value in cleaned.values:
                    if key in kind.moves:
                        self.locations.move(kind.moves[key], value)
                    if any(fnmatchcase(key, glob) for glob in kind.paths):
                        yield from _absolute_paths([value])

    def _is_secret_file(self, path: Path) -> bool:
        if not self._may_show(path) or path.is_dir():
            return False
        text = read_start(path)
        return holds_credential(text, self._secrets)

    def _add_readable(self, paths: Sequence[Path]) -> None:
        for path in paths:
            is_in_system = is_within(path, SYSTEM_FOLDERS)
            if self._may_show(path) and not is_in_system and not is_within(path, self.caches):
                self.readable.add(path)
                self.unsearched.add(path)

    def _is_cache(self, path: Path) -> bool:
        if not os.path.isdir(path):
            return False
        boundary = self._boundary
        if is_within(path, boundary.roots):
            # Where commands can write, they could swap the folder for a link to any other.
            is_fixed = not boundary.writable and real_path(path) == path
            holds_hidden = any(each.is_relative_to(path) for each in boundary.hidden)
            is_own_folder = path not in boundary.roots and not holds_hidden
            return is_fixed and is_own_folder and boundary.is_readable(path)
        return self._may_show(path)

    def _may_show(self, path: Path) -> bool:
        source = real_path(path)
        return (
            (os.path.isdir(source) or os.path.isfile(source))
            and os.access(source, os.R_OK)
            and self._is_apart(path)
            and self._closed.isdisjoint((source, *source.parents))
            and not is_secret_name(source.name)
            and ".git" not in source.parts
        )

    def _is_apart(self, path: Path) -> bool:
        """Say whether a path holds no private folder, and the repository has no say in it."""
        boundary = self._boundary
        private = (*boundary.hidden, *boundary.git_dirs)
        source = real_path(path)
        return (
            is_safe_to_mount(path, self._env, boundary.roots)
            and not passes_through_link(path, boundary.roots)
            and not is_within(source, private)
            and not any(folder.is_relative_to(source) for folder in (*private, *SYSTEM_FOLDERS))
        )


def list_folder(folder: Path | str) -> list[os.DirEntry[str]]:
    """Return a folder's entries, or none if it cannot be read."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _settings_kinds() -> list[SettingsFiles]:
    return [kind for row in all_ecosystems() for kind in row.settings]


def _named_paths(variables: Mapping[str, str]) -> Iterator[Path]:
    """Yield the paths that the table's variables list, or give to an option."""
    options = "|".join(option for row in all_ecosystems() for option in row.path_options)
    for row in all_ecosystems():
        for name in variables.keys() & row.path_variables:
            entries = variables[name].split(os.pathsep)
            # CLASSPATH's `lib/*` stands for the archives in `lib`.
            yield from _absolute_paths([entry.removesuffix("/*") for entry in entries])
        for name in variables.keys() & row.variables:
            if "/" in variables[name]:
                pattern = rf"(?:^|\s)(?:{options})[ =:]?(?:\w+=)?(/[^\s=]+)"
                yield from _absolute_paths(re.findall(pattern, variables[name]))


def _absolute_paths(texts: Sequence[str]) -> list[Path]:
    """Return those of `texts` that are absolute paths or `file:` URLs, as paths."""
    paths = [text.removeprefix("file://") for text in texts if "\0" not in text]
    # What follows the colon of another URL starts with two slashes.
    absolute = [path for path in paths if re.match("/[^/]|///", path)]
    return [Path(os.path.normpath(path)) for path in absolute]
