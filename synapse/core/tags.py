"""The tags that tell a model where a text came from."""

import json
import re

_OURS = re.compile(
    r"<(?=\s*/?\s*(?:instructions|memory|skills?|environment|task|attachment|report|findings"
    r"|page-text|the-user-also-said|running-jobs|your-notes|earlier-notes|last-turn)[\s>])",
    re.IGNORECASE,
)
_SECTION = re.compile(r'^<([a-z-]+)(?: [a-z]+=(".*"))?>\n((?s:.*?))\n</\1>$', re.MULTILINE)


def plain(text: str) -> str:
    """`text` unable to close its own tag, or to pass for the task or the environment."""
    return _OURS.sub("&lt;", text)


def tagged(tag: str, text: str, **attributes: str) -> str:
    named = "".join(f" {k}={json.dumps(v, ensure_ascii=False)}" for k, v in attributes.items())
    return f"<{tag}{plain(named)}>\n{plain(text)}\n</{tag}>"


def sections(message: str) -> list[re.Match[str]]:
    """The groups of each are its tag, its attribute in JSON if it has one, and its text."""
    return list(_SECTION.finditer(message))
