"""Parsing of front matter: the YAML between two `---` lines at the top of a Markdown file."""

import json
import re
from typing import Any

from synapse.core.text import one_line

_MAX_CHARACTERS = 16_000
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# People write `description: Use when: x` and `- **/*.py`. Neither is valid YAML without quotes,
# but other agents accept both.
_UNQUOTED_VALUE = re.compile(
    r"""^([\w-]+:[ \t]+|[ \t]*-[ \t]+)([^\s"'\[|>#].*?|\[.*\]\S*[ \t]+[^\s#].*?)[ \t]*$""",
    re.MULTILINE,
)


def split(text: str) -> tuple[dict[str, Any], str]:
    """Split a document into its front matter fields and its body.

    Every scalar in the fields is a string. Raise `ValueError` if the front matter is malformed.
    """
    match = _FRONT_MATTER.match(text)
    if match is None:
        return {}, text
    source = match[1]
    if len(source) > _MAX_CHARACTERS:
        raise ValueError(f"its front matter is over {_MAX_CHARACTERS:,} characters")
    try:
        fields = _load_yaml(source)
    except ValueError:
        fields = _load_yaml(_UNQUOTED_VALUE.sub(_quote_value, source))
    if not isinstance(fields, dict):
        raise ValueError("its front matter is not made of `name: value` lines")
    return fields, text[match.end() :].strip()


def _quote_value(line: re.Match[str]) -> str:
    prefix, value = line.groups()
    return prefix + json.dumps(value, ensure_ascii=False)


def _load_yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = 2  # The YAML starts on the file's second line.
        if error.problem_mark:
            line += error.problem_mark.line
        raise ValueError(f"line {line} is not YAML ({one_line(error.problem or '')})") from None
    except (yaml.YAMLError, RecursionError):
        raise ValueError("its front matter has a control character or too much nesting") from None
