"""The YAML between two `---` lines at the top of a Markdown file."""

import json
import re
from typing import Any

from synapse.core.text import one_line

_MAX_CHARACTERS = 16_000
_FRONT = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# People write `description: Use when: x` and `- **/*.py`, and other agents take both.
_UNQUOTED = re.compile(
    r"""^([\w-]+:[ \t]+|[ \t]*-[ \t]+)([^\s"'\[|>#].*?|\[.*\]\S*[ \t]+[^\s#].*?)[ \t]*$""",
    re.MULTILINE,
)


def split(text: str) -> tuple[dict[str, Any], str]:
    """The fields, whose every scalar is a string, and the body. Raises ValueError."""
    if (front := _FRONT.match(text)) is None:
        return {}, text
    if len(front[1]) > _MAX_CHARACTERS:
        raise ValueError(f"its front matter is over {_MAX_CHARACTERS:,} characters")
    try:
        fields = _load(front[1])
    except ValueError:
        fields = _load(_UNQUOTED.sub(_quoted, front[1]))
    if not isinstance(fields, dict):
        raise ValueError("its front matter is not made of `name: value` lines")
    return fields, text[front.end() :].strip()


def _quoted(line: re.Match[str]) -> str:
    return line[1] + json.dumps(line[2], ensure_ascii=False)


def _load(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 2 if error.problem_mark else 2
        raise ValueError(f"line {line} is not YAML ({one_line(error.problem or '')})") from None
    except (yaml.YAMLError, RecursionError):
        raise ValueError("its front matter has a control character or too much nesting") from None
