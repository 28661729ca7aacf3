"""Finds credentials in the values of variables and settings. This is best effort."""

import re
from collections.abc import Collection

from synapse.core.redaction import contains_credential

_SHORTEST_SECRET = 8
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
# In an SSH URL, a name without a password is only an account, such as `git`.
_USER_IN_URL = (
    r"""(?i)(?:(?<=http://)|(?<=https://)|(?<=://)(?=[^\s/"@]{0,200}:))[^\s/"]{1,4000}@"""
)


def without_url_credentials(text: str) -> str:
    """Return `text` without the user names and passwords of the URLs in it."""
    if "@" not in text:
        return text
    return re.sub(_USER_IN_URL, "", text)


def holds_credential(value: str, secrets: Collection[str]) -> bool:
    """Say whether a value holds one of the known `secrets`, or something shaped like one."""
    if any(len(secret) >= _SHORTEST_SECRET and secret in value for secret in secrets):
        return True
    if re.fullmatch(r"[\w/]{0,15}", value):  # Compiling the other patterns would slow start-up.
        return False
    if without_url_credentials(value) != value:
        return True
    return bool(re.search(_NAMED_SECRET, value)) or contains_credential(value)


def names_a_secret(name: str) -> bool:
    """Say whether the name of a variable or of a setting suggests that its value is a secret."""
    return bool(re.search(rf"(?i)(?:{_SECRET_WORD}|key)$", name))
