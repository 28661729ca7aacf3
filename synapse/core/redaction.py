"""Replaces known secret values with markers in whatever is shown, stored or sent."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")

# Shorter values are placeholders such as "ollama", and would match ordinary words.
_SHORTEST_SECRET = 8
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SECRET_NAME = re.compile(r"(?:(?:^|_|API)KEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"[a-zA-Z][a-z_-]{0,14}")
_PATH = re.compile(r"(?:/[\w.@ -]+)+/?")
_CREDENTIAL = (
    r"\b(?:sk-|[sr]k_live_|gh[opsu]_|github_pat_|glpat-|xox[a-z]-|AIza|npm_|hf_|pypi-)"
    r"(?=[\w-]{0,80}[0-9A-Z])[\w-]{16,}|\bAKIA[0-9A-Z]{16}|\beyJ[\w-]{10,}\.[\w-]{10,}\."
    r"|(?i:secret[ _-]?access[ _-]?key)\W{1,9}[\w/+]{40}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY|://[^/:@\s]{1,200}:(?![$<{*])[^/@\s]{1,200}@"
    r"|(?i:password|passwd|secret|token|api[ _-]?key|bearer)(?:\s*[:=]\s*|\s+is\s+|\s+)[\"'`]?"
    r"(?=[^\s/.]{0,80}[0-9])(?=[^\s/.]{0,80}[a-z])[^\s/.$<{(]{12,}"
)


def holds_a_credential(text: str) -> bool:
    """By its form alone, so it is a best effort."""
    return bool(re.search(_CREDENTIAL, text))


def secrets_in(env: Mapping[str, str]) -> dict[str, str]:
    """The passwords in URLs and what is named like a secret, unless it is a word or a path."""
    named = {name: value for name, value in env.items() if _SECRET_NAME.search(name)}
    passwords = {
        f"{name}_PASSWORD": match[1]
        for name, value in env.items()
        if (match := _PASSWORD_IN_URL.search(value))
    }
    return {name: value for name, value in (passwords | named).items() if not _is_ordinary(value)}


def _is_ordinary(value: str) -> bool:
    # A key in base64 can start with a slash too, but has capitals throughout.
    is_path = _PATH.fullmatch(value) and sum(map(str.isupper, value)) < len(value) / 6
    return bool(is_path or _PLAIN_WORD.fullmatch(value))


class Redactor:
    def __init__(self, secrets: Iterable[tuple[str, str]] = (), *, drop: str = "") -> None:
        """`secrets` are pairs of a label and a value. `drop` is left out, with no marker."""
        self._markers = {drop: ""}
        self.learn(secrets)

    def learn(self, secrets: Iterable[tuple[str, str]]) -> None:
        # A key of several lines is also shown line by line, each after its number.
        markers = {
            part.strip(): f"[REDACTED:{name}]"
            for name, value in secrets
            for part in (value, *re.findall(r"[A-Za-z0-9+/=]{32,}", value if "\n" in value else ""))
        }
        markers |= self._markers
        # Longest first, in case one secret contains another.
        self._markers = {
            value: markers[value]
            for value in sorted(markers, key=len, reverse=True)
            if len(value) >= _SHORTEST_SECRET
        }
        self._encoded = {
            value.encode(errors="surrogateescape"): marker.encode()
            for value, marker in self._markers.items()
        }

    def unfinished(self, data: bytes) -> int:
        """How many of the last bytes could be the start of a secret."""
        return max((overlap(data, value) for value in self._encoded), default=0)

    def in_bytes(self, data: bytes) -> bytes:
        for value, marker in self._encoded.items():
            data = data.replace(value, marker)
        return data

    def __call__(self, value: T) -> T:
        """A copy of a string, JSON value or dataclass with every secret replaced."""
        redacted: T = self._redact(value) if self._markers else value
        return redacted

    def markers_in(self, text: str) -> list[str]:
        return [marker for marker in self._markers.values() if marker and marker in text]

    def _redact(self, value: Any) -> Any:
        if isinstance(value, str):
            for secret, marker in self._markers.items():
                value = value.replace(secret, marker)
        elif isinstance(value, dict):
            value = {key: self._redact(item) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            value = type(value)(map(self._redact, value))
        elif is_dataclass(value) and not isinstance(value, type):
            parts = {part.name: self._redact(getattr(value, part.name)) for part in fields(value)}
            value = replace(value, **parts)
        return value


def overlap(data: bytes, value: bytes) -> int:
    """The length of the longest end of `data` that is the start, but not the whole, of `value`."""
    start = data.find(value[:1], max(0, len(data) - len(value) + 1))
    while start >= 0 and not value.startswith(data[start:]):
        start = data.find(value[:1], start + 1)
    return len(data) - start if start >= 0 else 0
