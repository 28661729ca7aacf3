"""Managing which plugins a project pins.

This implements `plugin use`, `rollback`, `remove`, `materialize` and `list`.
"""

import os
from pathlib import Path

from packaging.version import Version

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.plugins import contents, documents, manifest
from synapse.plugins.active import active_plugins, check_requirements, load_lock
from synapse.plugins.documents import LOCK, EarlierPin, Index, Installed, Lock, Pin
from synapse.plugins.manifest import Plugin
from synapse.plugins.store import PluginStore
from synapse.session.log import new_session_id
from synapse.workspace.files import real_path, write_file

_MAX_HISTORY = 20
_LIST_HINT = "See: synapse plugin list"
_OVERRIDABLE = ("agents", "rules", "skills")


class Pinning(Frozen):
    """The plugin commands for the project at `root`.

    A `reference` is `name@version`, or just a name.
    """

    env: ProcessEnv
    root: Path

    @property
    def _store(self) -> PluginStore:
        return PluginStore(self.env)

    def use(self, reference: str) -> Plugin:
        """Accept an installed plugin and pin it. A bare name means the newest version."""
        name, _, version = reference.partition("@")
        with self._store.editing() as index:
            if not version:
                version = max(_installed_versions(index, name), key=Version)
            installed = _require_installed(index, name, version)
            lock = load_lock(self.root)
            plugin = self._store.open(name, version, installed.sha256)
            installed.accepted = True
            pin = Pin(version=version, sha256=plugin.sha256)
            previous = lock.plugins.get(name)
            if previous and previous != pin:
                earlier = EarlierPin(name=name, version=previous.version, sha256=previous.sha256)
                lock.history = [*lock.history, earlier][-_MAX_HISTORY:]
            lock.plugins[name] = pin
            self._save_lock(lock, index, "plugin.used", plugin.label)
        return plugin

    def rollback(self, name: str | None) -> Plugin:
        """Restore the most recently replaced pin of the plugin `name`, or of any plugin."""
        with self._store.editing() as index:
            lock = load_lock(self.root)
            positions = [
                position
                for position, pin in enumerate(lock.history)
                if name is None or pin.name == name
            ]
            if not positions:
                message = f"{LOCK} holds no earlier pin to return to."
                hint = "To stop using one: synapse plugin remove NAME --keep"
                raise InvalidError("no_pin", message, hint=hint)
            earlier = lock.history.pop(positions[-1])
            plugin = self._store.open(earlier.name, earlier.version, earlier.sha256)
            # The history comes with the repository, so it is trusted no more than the pins are.
            if not _require_installed(index, earlier.name, earlier.version).accepted:
                message = f"The earlier pin is {plugin.label}, which you have never accepted."
                hint = f"Run: synapse plugin use {plugin.label}"
                raise InvalidError("no_pin", message, hint=hint)
            lock.plugins[earlier.name] = Pin(version=earlier.version, sha256=earlier.sha256)
            self._save_lock(lock, index, "plugin.rolled_back", plugin.label)
        return plugin

    def remove(self, reference: str, *, keep: bool) -> Json:
        """Unpin a plugin and, unless `keep`, uninstall it. A bare name means every version."""
        name, _, wanted = reference.partition("@")

        def is_wanted(version: str) -> bool:
            return not wanted or version == wanted

        with self._store.editing() as index:
            lock = load_lock(self.root)
            is_pinned = name in lock.plugins and is_wanted(lock.plugins[name].version)
            removed = []
            if not keep:
                removed = [version for version in index.plugins.get(name, ()) if is_wanted(version)]
            if not removed and not is_pinned:
                state = "pinned here" if keep else "installed"
                raise InvalidError("no_plugin", f"{reference} is not {state}.", hint=_LIST_HINT)
            if is_pinned:
                del lock.plugins[name]
                lock.history = [pin for pin in lock.history if pin.name != name]
                self._save_lock(lock, index, "plugin.unpinned", reference)
            for version in removed:
                del index.plugins[name][version]
                self._store.uninstall(name, version)
            index.plugins = {key: versions for key, versions in index.plugins.items() if versions}
        return {"name": name, "removed": removed, "unpinned": is_pinned}

    def materialize(self, path: str) -> tuple[Plugin, Path]:
        """Copy a file of an active plugin into the project, where it overrides the original.

        `path` is relative to the plugin's folder, with the plugin's name in front if two plugins
        have such a file. Return the plugin and the path of the copy.
        """
        plugin, name, file = self._find_file(path)
        if Path(name).parts[0] not in _OVERRIDABLE:
            message = f"A project can override only what is in {', '.join(_OVERRIDABLE)}."
            raise InvalidError("usage", message, hint="Hooks and tools stay as they were pinned.")
        target = self.root / LOCK.parent / name
        with self._store.editing():
            if os.path.lexists(target):
                raise InvalidError("exists", f"{target} exists, and was left as it is.")
            if real_path(target) != target:
                raise InvalidError("workspace", f"{target} is behind a link in the workspace.")
            write_file(target, file.data, 0o777 if file.is_executable else 0o666)
        return plugin, target

    def listing(self) -> list[Json]:
        """Return a row for each installed version, and for each pin that is not installed."""
        pins = load_lock(self.root).plugins
        index = self._store.index()
        rows = [
            self._row(name, version, installed, pins.get(name))
            for name, versions in index.plugins.items()
            for version, installed in versions.items()
        ]
        rows += [
            {"name": name, **dict(pin), "description": "", "active": False, "status": "missing"}
            for name, pin in pins.items()
            if index.find(name, pin.version) is None
        ]
        return sorted(rows, key=lambda row: row["name"])

    def _find_file(self, path: str) -> tuple[Plugin, str, contents.File]:
        """Return the one active plugin that has `path`, with the file's name and contents."""
        matches = []
        for plugin in active_plugins(self.env, self.root, lambda _: None):
            for name, file in contents.read(plugin.folder, is_source=False).items():
                if os.path.normpath(path) in (name, f"{plugin.manifest.name}/{name}"):
                    matches.append((plugin, name, file))
        if len(matches) != 1:
            how_many = "More than one" if matches else "No"
            message = f"{how_many} plugin that is in use has {path}."
            raise InvalidError("no_file", message, hint="Write it as NAME/agents/FILE.md.")
        return matches[0]

    def _row(self, name: str, version: str, installed: Installed, pin: Pin | None) -> Json:
        if pin and pin.version == version:
            status = "active" if installed.accepted else "unaccepted"
            expected_hash = pin.sha256
        else:
            status = "installed"
            expected_hash = installed.sha256
        try:
            description = self._store.open(name, version, expected_hash).manifest.description
        except InvalidError:
            description = ""
            status = "mismatch"
        return {
            "name": name,
            "version": version,
            "sha256": installed.sha256,
            "description": description,
            "active": status == "active",
            "status": status,
        }

    def _save_lock(self, lock: Lock, index: Index, action: str, label: str) -> None:
        """Check the requirements of the plugins in `lock`, audit `action`, and write the lock."""
        if real_path(self.root / LOCK.parent) == self.env.data_dir:
            raise InvalidError("workspace", f"{self.root} is no project.", hint="Go to one.")
        manifests = []
        for name, pin in lock.plugins.items():
            installed = index.find(name, pin.version)
            if installed and installed.accepted:
                manifests.append(manifest.read(self._store.folder(name, pin.version)))
        check_requirements(manifests)
        audit = self.env.audit_log(new_session_id(), Redactor())
        audit.record(action, sync=True, plugin=label, workspace=str(self.root))
        write_file(self.root / LOCK, documents.encoded(lock))


def _installed_versions(index: Index, name: str) -> dict[str, Installed]:
    """Return the installed versions of a plugin. Raise `InvalidError` if there are none."""
    if not index.plugins.get(name):
        hint = "First: synapse plugin install DIR"
        raise InvalidError("no_plugin", f"The plugin {name!r} is not installed.", hint=hint)
    return index.plugins[name]


def _require_installed(index: Index, name: str, version: str) -> Installed:
    versions = _installed_versions(index, name)
    if version not in versions:
        raise InvalidError("no_plugin", f"{name}@{version} is not installed.", hint=_LIST_HINT)
    return versions[version]
