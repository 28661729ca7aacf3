"""The process's surroundings, read once and then passed to whatever needs them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.redaction import Redactor, secrets_in
from synapse.store.audit import AuditLog


class ProcessEnv(Frozen):
    """All three paths are real: they hold no links."""

    variables: Mapping[str, str]
    cwd: Path
    home: Path
    data_dir: Path
    streams: frozenset[tuple[int, int]] = frozenset()
    """The device and inode of stdout and stderr, which may be files in the workspace."""

    @classmethod
    def current(cls) -> "ProcessEnv":
        env = dict(os.environ)
        home = Path(os.path.expanduser("~"))
        data_dir = Path(os.path.expanduser(env.get("SYNAPSE_DATA_DIR") or home / ".synapse"))
        streams = frozenset((status.st_dev, status.st_ino) for status in map(os.fstat, (1, 2)))
        return cls(env, Path.cwd(), home.resolve(), data_dir.resolve(), streams)

    def moved_to(self, folder: Path) -> "ProcessEnv":
        cwd = (self.cwd / folder).resolve()
        if not cwd.is_dir():
            raise InvalidError("usage", f"Cannot work in {folder}: it is not a directory.")
        return replace(self, cwd=cwd)

    def variable(self, name: str) -> str | None:
        """A variable's value, trimmed. CI sets missing secrets to "", which counts as unset."""
        return self.variables.get(name, "").strip() or None

    def redactor(self, more: Iterable[tuple[str, str]] = (), *, drop: str = "") -> Redactor:
        """For the secrets in the environment, and `more`."""
        return Redactor([*secrets_in(self.variables).items(), *more], drop=drop)

    def audit_log(self, session_id: str, redact: Redactor) -> AuditLog:
        return AuditLog(self.audit_file, session_id, redact, self.audit_file_bytes)

    def integer(self, name: str, default: int, *, minimum: int) -> int:
        value = self.variable(name) or str(default)
        if not value.removeprefix("-").isdecimal() or int(value) < minimum:
            raise InvalidError(
                "config", f"${name} is {value!r}, but must be a whole number, {minimum} or more."
            )
        return int(value)

    @property
    def config_file(self) -> Path:
        return self.data_dir / "config.toml"

    @property
    def keys_file(self) -> Path:
        return self.data_dir / ".env"

    @property
    def audit_file(self) -> Path:
        return self.data_dir / "logs" / "audit.jsonl"

    @property
    def audit_file_bytes(self) -> int:
        return self.integer("SYNAPSE_AUDIT_MAX_BYTES", 64 * 2**20, minimum=1)

    @property
    def checkpoint_bytes(self) -> int:
        return self.integer("SYNAPSE_CHECKPOINT_MAX_MB", 1024, minimum=1) * 2**20

    @property
    def sessions_folder(self) -> Path:
        return self.data_dir / "sessions"

    def session_file(self, session_id: str) -> Path:
        return self.sessions_folder / f"{session_id}.jsonl"

    def checkpoint_folder(self, session_id: str) -> Path:
        return self.data_dir / "checkpoints" / session_id

    def run_folder(self, session_id: str) -> Path:
        return self.data_dir / "runs" / session_id
