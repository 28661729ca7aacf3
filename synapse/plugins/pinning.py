"""`plugin use`, `rollback`, `remove`, `materialize` and `list`."""

import os
from pathlib import Path

from packaging.version import Version

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.plugins import contents, documents, manifest
from synapse.plugins.active import active, lock_of, refuse_unmet
from synapse.plugins.documents import LOCK, EarlierPin, Index, Installed, Lock, Pin
from synapse.plugins.manifest import Plugin
from synapse.plugins.store import PluginStore
from synapse.session.log import new_session_id
from synapse.workspace.files import real, write_file

_HISTORY = 20
_SEE = "See: synapse plugin list"
_OVERRIDABLE = ("agents", "rules", "skills")


class Pinning(Frozen):
    env: ProcessEnv
    root: Path

    @property
    def _store(self) -> PluginStore:
        return PluginStore(self.env)

    def use(self, reference: str) -> Plugin:
        """A bare name means the newest version."""
        name, _, version = reference.partition("@")
        with self._store.editing() as index:
            version = version or max(_versions(index, name), key=Version)
            installed, lock = _installed(index, name, version), lock_of(self.root)
            plugin = self._store.open(name, version, installed.sha256)
            pin, installed.accepted = Pin(version=version, sha256=plugin.sha256), True
            if (old := lock.plugins.get(name)) and old != pin:
                lock.history = [*lock.history, EarlierPin(name=name, **dict(old))][-_HISTORY:]
            lock.plugins[name] = pin
            self._save(lock, index, "plugin.used", plugin.label)
        return plugin

    def rollback(self, name: str | None) -> Plugin:
        with self._store.editing() as index:
            lock = lock_of(self.root)
            found = [at for at, pin in enumerate(lock.history) if name in (None, pin.name)]
            if not found:
                hint = "To stop using one: synapse plugin remove NAME --keep"
                raise InvalidError(
                    "no_pin", f"{LOCK} holds no earlier pin to return to.", hint=hint
                )
            old = lock.history.pop(found[-1])
            plugin = self._store.open(old.name, old.version, old.sha256)
            # The history is the repository's word, and no more trusted than its pins.
            if not _installed(index, old.name, old.version).accepted:
                message = f"The earlier pin is {plugin.label}, which you have never accepted."
                raise InvalidError(
                    "no_pin", message, hint=f"Run: synapse plugin use {plugin.label}"
                )
            lock.plugins[old.name] = Pin(version=old.version, sha256=old.sha256)
            self._save(lock, index, "plugin.rolled_back", plugin.label)
        return plugin

    def remove(self, reference: str, *, keep: bool) -> Json:
        name, _, version = reference.partition("@")
        with self._store.editing() as index:
            lock = lock_of(self.root)
            is_pinned = name in lock.plugins and version in ("", lock.plugins[name].version)
            known = list(index.plugins.get(name, ()))
            gone = [each for each in known if version in ("", each) and not keep]
            if not (gone or is_pinned):
                state = "pinned here" if keep else "installed"
                raise InvalidError("no_plugin", f"{reference} is not {state}.", hint=_SEE)
            if is_pinned:
                del lock.plugins[name]
                lock.history = [pin for pin in lock.history if pin.name != name]
                self._save(lock, index, "plugin.unpinned", reference)
            for each in gone:
                del index.plugins[name][each]
                self._store.discard(name, each)
            index.plugins = {key: value for key, value in index.plugins.items() if value}
        return {"name": name, "removed": gone, "unpinned": is_pinned}

    def materialize(self, given: str) -> tuple[Plugin, Path]:
        """`given` is a path inside a plugin, after the plugin's name if two have it."""
        found = [
            (plugin, name, file)
            for plugin in active(self.env, self.root, lambda _: None)
            for name, file in contents.read(plugin.folder, is_source=False).items()
            if os.path.normpath(given) in (name, f"{plugin.manifest.name}/{name}")
        ]
        if len(found) != 1:
            message = f"{'More than one' if found else 'No'} plugin that is in use has {given}."
            raise InvalidError("no_file", message, hint="Write it as NAME/agents/FILE.md.")
        [(plugin, name, file)] = found
        if Path(name).parts[0] not in _OVERRIDABLE:
            message = f"A project can override only what is in {', '.join(_OVERRIDABLE)}."
            raise InvalidError("usage", message, hint="Hooks and tools stay as they were pinned.")
        target = self.root / LOCK.parent / name
        with self._store.editing():
            if os.path.lexists(target):
                raise InvalidError("exists", f"{target} exists, and was left as it is.")
            if real(target) != target:
                raise InvalidError("workspace", f"{target} lies behind a link in the workspace.")
            write_file(target, file.data, 0o777 if file.is_executable else 0o666)
        return plugin, target

    def listing(self) -> list[Json]:
        pins, index = lock_of(self.root).plugins, self._store.index()
        rows = [
            self._row(name, version, installed, pins.get(name))
            for name, versions in index.plugins.items()
            for version, installed in versions.items()
        ]
        rows += [
            {"name": name, **dict(pin), "description": "", "active": False, "status": "missing"}
            for name, pin in pins.items()
            if pin.version not in index.plugins.get(name, ())
        ]
        return sorted(rows, key=lambda row: row["name"])

    def _row(self, name: str, version: str, installed: Installed, pin: Pin | None) -> Json:
        pin = pin if pin and pin.version == version else None
        status = "active" if pin and installed.accepted else "unaccepted" if pin else "installed"
        try:
            about = self._store.open(name, version, (pin or installed).sha256).manifest.description
        except InvalidError:
            about, status = "", "mismatch"
        facts = {"name": name, "version": version, "sha256": installed.sha256, "description": about}
        return facts | {"active": status == "active", "status": status}

    def _save(self, lock: Lock, index: Index, action: str, label: str) -> None:
        if real(self.root / LOCK.parent) == self.env.data_dir:
            raise InvalidError("workspace", f"{self.root} is no project.", hint="Go to one.")
        refuse_unmet(
            [
                manifest.read(self._store.folder(name, pin.version))
                for name, pin in lock.plugins.items()
                if (known := index.plugins.get(name, {}).get(pin.version)) and known.accepted
            ]
        )
        env = self.env
        audit = env.audit_log(new_session_id(), Redactor())
        audit.record(action, sync=True, plugin=label, workspace=str(self.root))
        write_file(self.root / LOCK, documents.encoded(lock))


def _versions(index: Index, name: str) -> dict[str, Installed]:
    if not index.plugins.get(name):
        hint = "First: synapse plugin install DIR"
        raise InvalidError("no_plugin", f"The plugin {name!r} is not installed.", hint=hint)
    return index.plugins[name]


def _installed(index: Index, name: str, version: str) -> Installed:
    if version not in (versions := _versions(index, name)):
        raise InvalidError("no_plugin", f"{name}@{version} is not installed.", hint=_SEE)
    return versions[version]
