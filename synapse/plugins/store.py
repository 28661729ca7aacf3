"""The installed plugins: `plugins/NAME/VERSION` in the data directory, written once."""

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
from synapse.workspace.files import real

_INDEX = "index.json"


class PluginStore:
    def __init__(self, env: ProcessEnv) -> None:
        self._top = real(env.data_dir / "plugins")

    def index(self) -> Index:
        return documents.load(self._top / _INDEX, Index)

    @contextmanager
    def editing(self) -> Iterator[Index]:
        """Lock, load, and save. A project's lock is changed under this one too."""
        make_private_folder(self._top)
        with opened_folder(self._top) as folder, locked(folder):
            yield (index := self.index())
            replace_file(folder, _INDEX, documents.encoded(index), mode=0o600)

    def folder(self, name: str, version: str) -> Path:
        return self._top / name / version

    def open(self, name: str, version: str, sha256: str) -> Plugin:
        """Every byte is read, each time."""
        folder = self.folder(name, version)
        if (found := self._hash(folder)) != sha256:
            raise InvalidError(
                "plugin_mismatch",
                f"The plugin {name}@{version} does not match its pin: {folder} has "
                f"{found[:12]}, and the pin is {sha256[:12]}.",
                hint="`plugin install` mends a damaged copy, and `plugin use` a changed lock.",
            )
        return Plugin(manifest.read(folder), folder, sha256)

    def install(self, about: Manifest, files: Mapping[str, File]) -> Plugin:
        """Installing the same bytes again mends a damaged copy."""
        folder, sha256 = self.folder(about.name, about.version), contents.digest(files)
        with self.editing() as index:
            versions = index.plugins.setdefault(about.name, {})
            if versions.setdefault(about.version, Installed(sha256=sha256)).sha256 != sha256:
                raise InvalidError(
                    "exists",
                    f"{about.name}@{about.version} is installed, with other contents.",
                    hint="Give the new contents a new version.",
                )
            if self._hash(folder) != sha256:
                _write(folder, files)
        return Plugin(about, folder, sha256)

    def discard(self, name: str, version: str) -> None:
        _remove(folder := self.folder(name, version))
        with suppress(OSError):
            folder.parent.rmdir()

    def _hash(self, folder: Path) -> str:
        try:
            return contents.digest(contents.read(folder, is_source=False))
        except (OSError, ValueError):
            return "no hash"


def _write(folder: Path, files: Mapping[str, File]) -> None:
    """Others may read it, for a sandbox that runs as another user. Its parents are private."""
    make_private_folder(folder.parent)
    staged = folder.with_name(temporary_name())
    try:
        for name, file in files.items():
            (path := staged / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.data)
            path.chmod(0o555 if file.is_executable else 0o444)
        _remove(folder)
        staged.rename(folder)
    finally:
        remove_tree(staged)
    for path in {parent for name in files for parent in Path(name).parents}:
        (folder / path).chmod(0o555)


def _remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        folder.chmod(0o700)
        remove_tree(folder)
