"""Finds credentials in the values of variables and settings. This is best effort."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from synapse.core.redaction import contains_credential

_SHORTEST_SECRET = 8
_MAX_READ_BYTES = 256 * 1024
_SECRET_WORD = (
    r"(?:passw(?:or)?d|pass(?:phrase)?|secret|token|credentials?|auth(?:orization)?"
    r"|(?:api|access|secret|private|license)[._-]?key)"
)
_NAMED_SECRET = (
    # `-Dhttp.proxyPassword=x` or `?token=x`, unless it only switches something on or off.
    rf"(?i)(?<!by){_SECRET_WORD}=(?!(?:true|false|none|0|1)(?:\s|$))\S"
    rf"|--(?!no-)[\w-]{{0,40}}(?<!by){_SECRET_WORD}\s+[^\s-]"
    r"|[?&](?:key|sig|signature)=\S"
)
_USER_IN_URL = r"""://([^\s/"]{1,4000})@"""


def without_url_credentials(text: str) -> str:
    """Return `text` without the user names and passwords of the URLs in it."""
    if "@" not in text:
        return text
    return re.sub(_USER_IN_URL, _without_user, text)


def _without_user(match: re.Match[str]) -> str:
    scheme_end = match.string[max(0, match.start() - 3) : match.start()]
    if scheme_end == "ssh" and ":" not in match[1]:  # It is only an account, such as `git`.
        return match[0]
    return "://"


def holds_credential(value: str, secrets: Collection[str]) -> bool:
    """Say whether a value holds one of the known `secrets`, or something shaped like one."""
    if any(len(secret) >= _SHORTEST_SECRET and secret in value for secret in secrets):
        return True
    if len(value) < 16 and value.isalnum():  # Compiling the patterns would slow start-up.
        return False
    if without_url_credentials(value) != value:
        return True
    return bool(re.search(_NAMED_SECRET, value)) or contains_credential(value)


def names_a_secret(name: str) -> bool:
    """Say whether the name of a variable or of a setting suggests that its value is a secret."""
    return bool(re.search(rf"(?i)(?:{_SECRET_WORD}|key)$", name))


def read_start(path: Path | str) -> str:
    """Return the start of a file that is to be searched, or nothing if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(descriptor, _MAX_READ_BYTES))
        finally:
            os.close(descriptor)
    except OSError:
        return ""
