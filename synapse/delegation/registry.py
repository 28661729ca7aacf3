"""The profiles that can be had here: built in, then a plugin's, the user's and the project's."""

import difflib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.config.settings import read_text, unreadable
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.delegation import profile_file
from synapse.delegation.profile import Profile
from synapse.policy.boundary import is_secret_name
from synapse.workspace.files import real

FOLDER = "agents"
MAX_PROFILES = 100
"""In one folder."""


class _Entry(Frozen):
    path: Path
    scope: str
    plugin: Path | None


class ProfileRegistry:
    """A later one replaces an earlier, but a pull request must not bring its own reviewer."""

    def __init__(
        self, env: ProcessEnv, root: Path, plugins: Sequence[Path], warn: Callable[[str], None]
    ) -> None:
        self._root = root
        self._warn = warn
        self._entries: dict[str, _Entry] = {}
        ours = self._add(Path(__file__).parent, "built-in")
        for plugin in plugins:
            self._add(plugin, "plugin")
        ours += self._add(env.data_dir, "user")
        if real(root / ".synapse") != env.data_dir:
            self._add(root / ".synapse", "project", taken=ours)

    def get(self, name: str) -> Profile:
        """One that cannot be read is an error, and never falls back to what it replaces."""
        if (entry := self._entries.get(name)) is None:
            close = difflib.get_close_matches(name.lower(), self._entries, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "See: synapse agent list"
            raise InvalidError("no_agent", f"There is no agent profile {name!r}.", hint=hint)
        target = real(entry.path)
        is_plain = target.is_relative_to(self._root) and not is_secret_name(target.name)
        is_plain &= target.suffix == ".md" and target.is_file()
        if entry.scope == "project" and not is_plain:
            raise unreadable(entry.path, "it must be a Markdown file inside the workspace")
        return replace(read(entry.path), scope=entry.scope, plugin=entry.plugin)

    def all(self) -> list[Profile]:
        found = []
        for name in sorted(self._entries):
            try:
                found.append(self.get(name))
            except InvalidError as error:
                self._warn(f"The agent profile {name!r} was left out. {error.message}")
        return found

    def _add(self, top: Path, scope: str, taken: Sequence[str] = ()) -> list[str]:
        paths = files_in(top)
        if len(paths) > MAX_PROFILES:
            self._warn(f"{top / FOLDER} was cut: it has over {MAX_PROFILES} profiles.")
        for path in paths[:MAX_PROFILES]:
            earlier = self._entries.get(path.stem)
            if path.stem.lower() in map(str.lower, taken):
                self._warn(f"{path} was ignored: a project cannot replace that agent profile.")
                continue
            if earlier and earlier.scope == scope:
                self._warn(f"The agent profile {path} hides {earlier.path}.")
            plugin = top if scope == "plugin" else earlier.plugin if earlier else None
            self._entries[path.stem] = _Entry(path, scope, plugin)
        return [path.stem for path in paths]


def files_in(top: Path) -> list[Path]:
    with suppress(OSError):
        names = sorted(os.listdir(top / FOLDER))
        return [top / FOLDER / n for n in names if n.endswith(".md") and n != "README.md"]
    return []


def read(path: Path) -> Profile:
    try:
        if (text := read_text(path)) is None:
            raise ValueError("it leads to no file")
        return replace(profile_file.parse(path.stem, text), path=path)
    except ValueError as error:
        raise unreadable(path, str(error)) from None
