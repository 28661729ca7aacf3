"""Permission rules: `TOOL` or `TOOL(PATTERN)`, and what each one covers."""

import difflib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.policy import paths
from synapse.policy.commands import plain_commands, possible_commands

READERS = ("read_file", "glob", "grep")
WRITERS = ("write_file", "edit_file", "edit_notebook")
TOOLS = (
    *(*READERS, *WRITERS, "shell", "job", "git", "remember", "delegate", "give_up", "todo"),
    *("skill", "web_fetch", "web_search", "ask_user", "report_finding", "resolve_finding"),
    *("search_memory", "browser_task", "browser_act", "generate_image", "speak", "gate"),
)
"""Every name that a rule may use besides `mcp__*` and `plugin__*`. A typo must not pass unseen."""


class Rule(Frozen):
    tool: str
    pattern: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Rule":
        match = re.fullmatch(r"([\w*?.-]+)(?:\((.*\S.*)\))?", text.strip(), re.DOTALL)
        if match is None:
            raise InvalidError(
                "usage",
                f"{text!r} is not a rule.",
                hint="Write TOOL or TOOL(PATTERN), such as 'shell(git push*)'.",
            )
        rule = cls(match[1], match[2] and match[2].strip())
        if not (rule.names(*TOOLS) or rule.tool.startswith(("mcp_", "plugin_", "*"))):
            close = difflib.get_close_matches(rule.tool.lower(), TOOLS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The tools: {', '.join(TOOLS)}."
            raise InvalidError("usage", f"The rule {text!r} names no tool.", hint=hint)
        if (
            rule.pattern
            and re.search(rf"\)[, ]+({'|'.join(TOOLS)})\(|:\*$", rule.pattern)
            and rule.tool != "web_fetch"
        ):
            hint = "Give each rule on its own, and end a prefix with a bare *: 'shell(git push*)'."
            raise InvalidError("usage", f"The rule {text!r} would match nothing.", hint=hint)
        if rule.pattern and rule.tool in (*READERS, *WRITERS):
            paths.checked(rule.pattern)
        return rule

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"

    def names(self, *tools: str) -> bool:
        """`mcp__SERVER` names all of that server's."""
        is_server = self.tool.startswith("mcp__") and self.tool.count("__") == 1
        globs = (self.tool, f"{self.tool}__*") if is_server else (self.tool,)
        return any(fnmatchcase(tool, glob) for tool in tools for glob in globs)


class Rules(Frozen):
    deny: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    allow: tuple[Rule, ...] = ()

    @classmethod
    def parse(cls, *, deny: Iterable[str], ask: Iterable[str], allow: Iterable[str]) -> "Rules":
        return cls(*(tuple(map(Rule.parse, dict.fromkeys(texts))) for texts in (deny, ask, allow)))


def on_tool(rules: Iterable[Rule], tool: str) -> Rule | None:
    """The first rule that covers every call of `tool`."""
    return next((rule for rule in rules if rule.pattern in (None, "*") and rule.names(tool)), None)


def on_path(
    rules: Iterable[Rule], tools: Sequence[str], path: Path, roots: Sequence[Path], any_case: bool
) -> Rule | None:
    """The first rule for one of `tools` whose pattern covers `path`."""
    patterned = (rule for rule in rules if rule.names(*tools))
    return next(
        (
            r
            for r in patterned
            if r.pattern and paths.matches(r.pattern, path, roots, any_case=any_case)
        ),
        None,
    )


def on_subject(rules: Iterable[Rule], tool: str, *subjects: str) -> Rule | None:
    for rule in rules:
        if rule.pattern and rule.names(tool):
            # `git push *` is meant to cover a bare `git push` too.
            globs = {rule.pattern.replace("[", "[[]"), rule.pattern.removesuffix(" *")}
            if any(fnmatchcase(subject, glob) for subject in subjects for glob in globs):
                return rule
    return None


def on_any_command(rules: Sequence[Rule], text: str) -> Rule | None:
    """The first rule that matches `text`, or any command that is chained or nested in it."""
    if not any(rule.pattern and rule.names("shell") for rule in rules):
        return None
    nested = map(" ".join, possible_commands(text))
    return on_subject(rules, "shell", text.strip(), *plain_commands(text) or (), *nested)


def on_every_command(rules: Sequence[Rule], text: str) -> Rule | None:
    """A rule that spells `text` out, or the first of those that cover each command of a chain."""
    if exact := next((r for r in rules if r.names("shell") and r.pattern == text.strip()), None):
        return exact
    covering = [on_subject(rules, "shell", command) for command in plain_commands(text) or ()]
    return covering[0] if covering and all(covering) else None
