"""The plugins that apply in a workspace: pinned by its lock, accepted by this user, and intact."""

from collections.abc import Callable, Sequence
from pathlib import Path

from synapse import __version__
from synapse.config.process_env import ProcessEnv
from synapse.config.settings import McpServer, unreadable
from synapse.core.errors import InvalidError
from synapse.plugins import documents
from synapse.plugins.documents import LOCK, Lock
from synapse.plugins.manifest import Manifest, Plugin
from synapse.plugins.store import PluginStore
from synapse.workspace.files import real


def lock_of(root: Path) -> Lock:
    path = root / LOCK
    if real(path) != path or (path.exists() and not path.is_file()):
        raise unreadable(path, "it must be a file, and not reached through a link")
    return documents.load(path, Lock)


def active(env: ProcessEnv, root: Path, warn: Callable[[str], None]) -> list[Plugin]:
    """The lock is the repository's, so by itself it activates nothing."""
    store, found = PluginStore(env), []
    index = store.index()
    for name, pin in lock_of(root).plugins.items():
        label = f"{name}@{pin.version}"
        if (installed := index.plugins.get(name, {}).get(pin.version)) is None:
            warn(f"{LOCK} pins {label}, which is not installed, so it does not apply.")
            continue
        plugin = store.open(name, pin.version, pin.sha256)
        if installed.accepted and installed.sha256 == pin.sha256:
            found.append(plugin)
        else:
            warn(f"{LOCK} pins {label}. It applies once you accept it: synapse plugin use {label}")
    refuse_unmet([plugin.manifest for plugin in found])
    return found


def with_their_servers(
    own: dict[str, McpServer], plugins: Sequence[Plugin]
) -> dict[str, McpServer]:
    return {name: server for each in plugins for name, server in each.servers().items()} | own


def refuse_unmet(manifests: Sequence[Manifest]) -> None:
    versions = {each.name: each.version for each in manifests}
    for each in manifests:
        if not fits(__version__, each.requires.synapse):
            message = (
                f"{each.name} needs Synapse {each.requires.synapse}, and this is {__version__}."
            )
            raise InvalidError("plugin_requirement", message)
        for name, wanted in each.requires.plugins.items():
            if name not in versions or not fits(versions[name], wanted):
                have = f"{versions[name]} is in use" if name in versions else "it is not in use"
                message = f"{each.name} needs the plugin {f'{name} {wanted}'.strip()}, and {have}."
                raise InvalidError("plugin_requirement", message, hint="See: synapse plugin list")


def fits(version: str, wanted: str) -> bool:
    """Raises ValueError if either cannot be read."""
    if wanted.strip() in ("", "*"):
        return True
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(wanted).contains(version, prereleases=True)
