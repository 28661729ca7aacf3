"""`--out`: the result lines, which are also what a second run of the batch goes on from."""

import fcntl
import glob
import hashlib
import json
import os
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from synapse.batch.tasks import numbered_lines
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.store.files import append
from synapse.workspace.files import links_out_of, parent_of, real

_START = b'{"type": "result"'


class ResultsFile:
    def __init__(self, given: Path, root: Path, stack: ExitStack) -> None:
        if links_out_of(root, given):
            raise InvalidError("usage", f"Cannot write {given}: it links out of the workspace.")
        self.path = real(given)
        if self.path.exists() and not self.path.is_file():
            hint = "Without --out, the results go to stdout."
            raise InvalidError("usage", f"--out {given} is not a file.", hint=hint)
        try:
            with parent_of(self.path, create=True) as folder:
                flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
                self._descriptor = os.open(self.path.name, flags, 0o666, dir_fd=folder)
            stack.callback(os.close, self._descriptor)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            hint = "Wait for it, or give each batch its own --out."
            raise InvalidError("busy", f"Another batch is writing {given}.", hint=hint) from None
        except OSError as error:
            raise InvalidError("usage", f"Cannot write --out {given}: {error.strerror}.") from None

    @property
    def globs(self) -> list[str]:
        """Of itself, and of the patches beside it, whichever shard's they are."""
        return [glob.escape(str(self.path)), f"{glob.escape(str(self.path.parent))}/*.task-*.patch"]

    @property
    def patch_prefix(self) -> str:
        return f"{self.path.with_suffix('')}.task-"

    def completed(self) -> set[str]:
        """The ids. Half a last line, which a kill can leave, is taken off."""
        found = set()
        with open(self._descriptor, "rb", closefd=False) as file:
            for number, line in numbered_lines(file):
                try:
                    result = json.loads(line)
                    found |= {str(result["id"])} if result["status"] == "completed" else set()
                except (ValueError, KeyError, TypeError, RecursionError):
                    if line.endswith(b"\n") or not _START.startswith(line[: len(_START)]):
                        message = f"{self.path}, line {number}: it is not a result of a batch."
                        raise InvalidError("input", message, hint="It was left as it is.") from None
                    os.ftruncate(self._descriptor, file.tell() - len(line))
                    break
                if not line.endswith(b"\n"):
                    append(self._descriptor, b"\n")
        return found

    def add(self, result: Json) -> None:
        append(self._descriptor, json.dumps(result).encode() + b"\n")
        os.fsync(self._descriptor)


def file_name(key: str) -> str:
    """Distinct for distinct ids, also where a file system ignores case."""
    safe = quote(key, safe="")
    is_plain = len(safe) <= 100 and key == key.lower()
    return safe if is_plain else f"{safe[:100]}+{hashlib.sha256(key.encode()).hexdigest()[:8]}"
