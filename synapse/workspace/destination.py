"""A file that the user asked us to write when the run is over."""

import os
from collections.abc import Sequence
from pathlib import Path

from synapse.core.errors import InvalidError, SynapseError
from synapse.workspace.files import links_out_of, real, write_file


class Destination:
    def __init__(self, path: Path, roots: Sequence[Path]) -> None:
        """Settle where it goes now, before the agent can plant a link there."""
        self._path = path
        self._target = real(path)
        self._stream: int | None = None
        if any(links_out_of(root, path) for root in roots):
            raise InvalidError("usage", f"Cannot write {path}: it links out of the workspace.")
        folder = next(parent for parent in self._target.parents if os.path.exists(parent))
        try:
            if path.exists() and not path.is_file():  # /dev/null, a pipe: never to be replaced.
                self._stream = os.open(path, os.O_WRONLY)
            elif not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InvalidError("usage", f"Cannot write {path}: {folder} takes no new files.")
        except OSError as error:
            raise InvalidError("usage", f"Cannot write {path}: {error.strerror}.") from None

    def write(self, data: bytes, mode: int = 0o666) -> None:
        try:
            if self._stream is None:
                write_file(self._target, data, mode)
            else:
                with open(self._stream, "wb") as stream:
                    stream.write(data)
        except OSError as error:
            raise SynapseError("io", f"Cannot write {self._path}: {error.strerror}.") from None
