"""Translates the TypeScript Synapse's permission rules into today's syntax and tool names."""

import re

from synapse.core.errors import InvalidError
from synapse.policy.rules import READERS, WRITERS, Rule

_OLD_TOOL_NAMES = {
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
_NEW_TOOL_NAME = {old: new for new, old_names in _OLD_TOOL_NAMES.items() for old in old_names}


def translate(text: str, *, restricts: bool) -> tuple[str | None, str | None]:
    """Translate an old rule. Return the new rule, if any, and a caveat if something was lost.

    `restricts` is true for a deny or ask rule. If the pattern of such a rule cannot be translated,
    the new rule covers its whole tool, so that it never restricts less than the old one.
    """
    old_tool, _, rest = text.strip().partition("(")
    tool = _translate_tool(old_tool.strip())
    whole_tool_rule = _normalized(tool)
    if whole_tool_rule is None:
        return None, "was not imported: Synapse has no such tool"
    if not rest:
        return whole_tool_rule, None

    already_has_pattern = "(" in tool  # As `git(status)` has.
    if rest.endswith(")") and not already_has_pattern:
        pattern = rest.removesuffix(")").removeprefix("domain:")
        pattern = re.sub(r":\*$", "*", pattern)
        if rule := _normalized(f"{tool}({pattern})"):
            return rule, None

    if not restricts:
        return None, "was not imported: its pattern cannot be kept"
    if whole_tool_rule in (*READERS, *WRITERS):
        whole_tool_rule += "(*)"  # With a path pattern, it applies to every file tool.
    caveat = f"has a pattern that cannot be kept, so it now covers all of {whole_tool_rule}"
    return whole_tool_rule, caveat


def _translate_tool(old_name: str) -> str:
    if old_name.startswith("mcp__"):
        names_whole_server = old_name.count("__") == 1 and not old_name.endswith("*")
        return f"{old_name}__*" if names_whole_server else old_name
    snake_case = re.sub("(?<=[a-z])(?=[A-Z])", "_", old_name).lower()
    return _NEW_TOOL_NAME.get(old_name.lower(), snake_case)


def _normalized(rule: str) -> str | None:
    """Return the rule as Synapse writes it, or None if it is not valid."""
    try:
        return str(Rule.parse(rule))
    except InvalidError:
        return None
