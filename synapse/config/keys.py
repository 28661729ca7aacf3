"""Where secrets are kept: the keyring or, on a machine without one, the data directory's `.env`.

A secret's name is made from its provider's URL, so after a change of URL it is simply not found.
"""

import hashlib
import io
import re
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import cached_property
from typing import Any, Literal, TypeVar

from synapse.config.process_env import ProcessEnv
from synapse.config.settings import read_text, unreadable
from synapse.store.files import opened_folder, replace_file

T = TypeVar("T")
Source = Literal["environment", "keyring", ".env", "none"]

_SERVICE = "synapse"
_PREFIX = "SYNAPSE_SECRET_V1"
_UNATTENDED_SECONDS = 10
_DESKTOP_SECONDS = 60
"""Long enough for a person to answer a dialog that unlocks the keyring."""


def slot(provider: str, url: str, header: str = "") -> str:
    """The name under which a provider's key, or one of its headers, is kept."""
    digest = hashlib.sha256(f"{provider}\n{url}\n{header.lower()}".encode()).hexdigest()[:16]
    return re.sub("[^A-Z0-9]", "_", f"{_PREFIX}_{provider}_{digest}".upper())


class Keys:
    """Whoever changes it holds the config file's lock."""

    def __init__(self, env: ProcessEnv) -> None:
        self._env = env
        self.keyring_fault: str | None = None
        """Why the keyring cannot be used, once that has shown. It is not tried again."""

    def find(
        self, variables: Iterable[str], name: str | None, *, in_keyring: bool
    ) -> tuple[str | None, Source]:
        """A secret by its `variables` or its slot's `name`, and where it was."""
        variables = list(variables)
        if value := next(filter(None, map(self._env.variable, variables)), None):
            return value, "environment"
        # A slot is in the file only if the keyring could not take it, and so is the newer one.
        if name and (value := self.in_file(name)):
            return value, ".env"
        if name and in_keyring and (value := self._ask(lambda k: k.get_password(_SERVICE, name))):
            return value, "keyring"
        value = next(filter(None, map(self.in_file, variables)), None)
        return value, ".env" if value else "none"

    def in_file(self, name: str) -> str | None:
        values = [line.value for line in self._lines if line.key == name]
        return (values[-1] or "").strip() or None if values else None

    def store(self, secrets: Mapping[str, str]) -> Source:
        def put(keyring: Any) -> bool:
            for name, value in secrets.items():
                keyring.set_password(_SERVICE, name, value)
            # A keyring that is switched off takes anything and keeps nothing.
            return all(keyring.get_password(_SERVICE, name) == secrets[name] for name in secrets)

        self.in_file("")  # A file that cannot be read stops the change before it begins.
        if self._ask(put):
            self._rewrite(secrets, {})
            return "keyring"
        self._rewrite(secrets, secrets)
        return ".env"

    def forget(self, names: Iterable[str], *, in_keyring: bool) -> None:
        def delete(keyring: Any) -> None:
            for name in names:
                if keyring.get_password(_SERVICE, name) is not None:
                    keyring.delete_password(_SERVICE, name)

        names = list(names)
        self._rewrite(names, {})
        if in_keyring and names:
            self._ask(delete)

    def probe_keyring(self) -> str | None:
        """The name of the keyring, if one answers."""

        def read(keyring: Any) -> str:
            keyring.get_password(_SERVICE, f"{_PREFIX}_PROBE")
            return str(keyring.get_keyring().name)

        return self._ask(read)

    def _ask(self, work: Callable[[Any], T]) -> T | None:
        """Use the keyring in a thread that can be left behind: a locked one may wait for ever."""
        if self.keyring_fault:
            return None
        import keyring

        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work(keyring))
            except Exception as error:  # Each backend has errors of its own.
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        variable = self._env.variable
        has_screen = sys.platform == "darwin" or variable("DISPLAY") or variable("WAYLAND_DISPLAY")
        seconds = _DESKTOP_SECONDS if has_screen and not variable("CI") else _UNATTENDED_SECONDS
        try:
            return future.result(seconds)
        except TimeoutError:
            self.keyring_fault = f"did not answer in {seconds} s"
        except keyring.errors.NoKeyringError:
            self.keyring_fault = "is missing"
        except Exception as error:
            self.keyring_fault = f"is locked or broken ({type(error).__name__})"
        return None

    @cached_property
    def _lines(self) -> list[Any]:
        text = read_text(self._env.keys_file)
        if not text:
            return []
        from dotenv.parser import parse_stream

        lines = list(parse_stream(io.StringIO(text)))
        for line in lines:
            if line.error:
                raise unreadable(
                    self._env.keys_file, f"line {line.original.line} is not NAME=value"
                )
        return lines

    def _rewrite(self, dropped: Iterable[str], added: Mapping[str, str]) -> None:
        """Change some entries, and keep every other line as it is."""
        dropped = set(dropped)
        kept = [line.original.string for line in self._lines if line.key not in dropped]
        if len(kept) == len(self._lines) and not added:
            return
        text = "".join(kept)
        text += "\n" if text and not text.endswith("\n") else ""
        for name, value in added.items():
            escaped = value.replace("\\", "\\\\").replace("'", "\\'")
            text += f"{name}='{escaped}'\n"
        path = self._env.keys_file.resolve()
        if path.exists():
            path.chmod(0o600)
        with opened_folder(path.parent) as folder:
            replace_file(folder, path.name, text.encode(), mode=0o600)
        del self._lines
