"""Storage for the installed plugins."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.plugins import contents, documents, manifest
from synapse.plugins.contents import File
from synapse.plugins.documents import Index, Installed
from synapse.plugins.manifest import Manifest, Plugin
from synapse.store.files import (
    locked,
    make_private_folder,
    opened_folder,
    remove_tree,
    replace_file,
    temporary_name,
)
from synapse.workspace.files import real_path

_INDEX = "index.json"


class PluginStore:
    """The user's installed plugins, each in `plugins/NAME/VERSION` in the data directory.

    A version is written once, and its contents never change.
    """

    def __init__(self, env: ProcessEnv) -> None:
        self._root = real_path(env.data_dir / "plugins")

    def index(self) -> Index:
        """Load the index of installed plugins."""
        return documents.load(self._root / _INDEX, Index)

    @contextmanager
    def editing(self) -> Iterator[Index]:
        """Lock the store and yield its index, which is saved unless the block raises.

        A project's `plugins.lock` is also changed only inside this block.
        """
        make_private_folder(self._root)
        with opened_folder(self._root) as folder, locked(folder):
            index = self.index()
            yield index
            replace_file(folder, _INDEX, documents.encoded(index), mode=0o600)

    def folder(self, name: str, version: str) -> Path:
        """Return the folder for a version of a plugin, whether or not it is installed."""
        return self._root / name / version

    def open(self, name: str, version: str, sha256: str) -> Plugin:
        """Return an installed plugin, or raise `InvalidError` if its hash is not `sha256`.

        Every call reads all of the plugin's files.
        """
        folder = self.folder(name, version)
        actual = _hash_folder(folder)
        if actual != sha256:
            raise InvalidError(
                "plugin_mismatch",
                f"The plugin {name}@{version} does not match its pin: {folder} has "
                f"{actual[:12]}, and the pin is {sha256[:12]}.",
                hint="`plugin install` fixes a damaged copy, and `plugin use` a changed lock.",
            )
        return Plugin(manifest.read(folder), folder, sha256)

    def install(self, plugin_manifest: Manifest, files: Mapping[str, File]) -> Plugin:
        """Store `files` as a plugin. Installing the same files again repairs a damaged copy.

        Raise `InvalidError` if that version is already installed with other contents.
        """
        name = plugin_manifest.name
        version = plugin_manifest.version
        folder = self.folder(name, version)
        sha256 = contents.digest(files)
        with self.editing() as index:
            versions = index.plugins.setdefault(name, {})
            installed = versions.setdefault(version, Installed(sha256=sha256))
            if installed.sha256 != sha256:
                raise InvalidError(
                    "exists",
                    f"{name}@{version} is installed, with other contents.",
                    hint="Give the new contents a new version.",
                )
            if _hash_folder(folder) != sha256:
                _write_read_only(folder, files)
        return Plugin(plugin_manifest, folder, sha256)

    def uninstall(self, name: str, version: str) -> None:
        """Delete the files of a version of a plugin. The caller updates the index."""
        folder = self.folder(name, version)
        _remove(folder)
        with suppress(OSError):  # Other versions may still be installed.
            folder.parent.rmdir()


def _hash_folder(folder: Path) -> str:
    try:
        return contents.digest(contents.read(folder, is_source=False))
    except (OSError, ValueError):
        return "no hash"


def _write_read_only(folder: Path, files: Mapping[str, File]) -> None:
    """Replace `folder` with a read-only copy of `files`.

    Anyone may read the copy, since a sandbox can run as another user. Its parents are private.
    """
    make_private_folder(folder.parent)
    staging = folder.with_name(temporary_name())
    try:
        for name, file in files.items():
            path = staging / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.data)
            path.chmod(0o555 if file.is_executable else 0o444)
        _remove(folder)
        staging.rename(folder)
    finally:
        remove_tree(staging)
    subfolders = {parent for name in files for parent in Path(name).parents}
    for subfolder in subfolders:
        (folder / subfolder).chmod(0o555)


def _remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        folder.chmod(0o700)
        remove_tree(folder)
