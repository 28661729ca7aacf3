"""The TypeScript Synapse's permission rules, in our words."""

import re

from synapse.core.errors import InvalidError
from synapse.policy.rules import READERS, WRITERS, Rule

_TOOLS = {
    "shell": ("bash", "powershell"),
    "read_file": ("fileread", "read", "imageread"),
    "write_file": ("filewrite", "write"),
    "edit_file": ("fileedit", "edit", "multiedit"),
    "edit_notebook": ("notebookedit",),
    "delegate": ("task", "agent"),
    "todo": ("todowrite",),
    "ask_user": ("askuserquestion",),
    "generate_image": ("imagegenerate",),
    "speak": ("tts",),
    "git(status)": ("gitstatus",),
    "git(diff)": ("gitdiff",),
    "git(commit)": ("gitcommit",),
}
_BY_OLD_NAME = {old: new for new, olds in _TOOLS.items() for old in olds}


def translate(text: str, *, restricts: bool) -> tuple[str | None, str | None]:
    """The rule, if there is one for `text`, and what was lost on the way.

    Where a pattern cannot be kept, a rule that `restricts` covers its whole tool instead.
    """
    name, _, rest = text.strip().partition("(")
    tool = name.strip()
    if not tool.startswith("mcp__"):
        tool = _BY_OLD_NAME.get(tool.lower()) or re.sub("(?<=[a-z])(?=[A-Z])", "_", tool).lower()
    elif tool.count("__") == 1 and not tool.endswith("*"):  # A whole server.
        tool += "__*"
    if (whole := _valid(tool)) is None:
        return None, "was not imported: Synapse has no such tool"
    if not rest:
        return whole, None
    pattern = re.sub(r":\*$", "*", rest.removesuffix(")").removeprefix("domain:"))
    if rest.endswith(")") and "(" not in tool and (rule := _valid(f"{tool}({pattern})")):
        return rule, None
    if restricts:
        whole += "(*)" if whole in (*READERS, *WRITERS) else ""  # So it binds every file tool.
        return whole, f"has a pattern that cannot be kept, so it now covers all of {whole}"
    return None, "was not imported: its pattern cannot be kept"


def _valid(text: str) -> str | None:
    try:
        return str(Rule.parse(text))
    except InvalidError:
        return None
