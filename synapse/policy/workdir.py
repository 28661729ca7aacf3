"""Which allow rules still hold for a command that `workdir` starts in another folder.

A command can mean something else there: `make test` runs another Makefile. A rule such as `ls*` or
`make *` holds anyway, since it already lets the program's arguments name any folder.
"""

import re
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.policy.boundary import Boundary
from synapse.policy.rules import Rule, Rules, match_every_command

_WHOLE_PROGRAM = re.compile(r"(\w[\w.+-]*) ?\*")


class Workdir(Frozen):
    """The folder that a call names, and the command that it runs there."""

    folder: Path
    command: str

    def allowing_rule(self, rules: Rules, boundary: Boundary) -> Rule | None:
        """Return a rule that allows the command there, if the folder is in the workspace."""
        is_inside = any(self.folder.is_relative_to(root) for root in boundary.roots)
        if is_inside and boundary.is_readable(self.folder):
            return _match_in_any_folder(rules, self.command)
        return None

    def explain_lost_rule(self, rules: Rules) -> str | None:
        """Name the rule that would allow the command without `workdir`, if there is one."""
        if rule := match_every_command(rules.allow, self.command):
            return f"the rule {rule} does not hold in the folder that `workdir` names"
        return None


def _match_in_any_folder(rules: Rules, command: str) -> Rule | None:
    """Return a rule, if each program in `command` is allowed whatever its arguments."""
    restricted = [
        rule.pattern
        for rule in (*rules.deny, *rules.ask)
        if rule.pattern and rule.applies_to("shell")
    ]
    unconditional = []
    for rule in rules.allow:
        program = _WHOLE_PROGRAM.fullmatch(rule.pattern or "")
        if program and not any(_may_be_about(pattern, program[1]) for pattern in restricted):
            unconditional.append(rule)
    return match_every_command(unconditional, command)


def _may_be_about(pattern: str, program: str) -> bool:
    """Say whether a pattern could match a use of `program`. `rm prod/*` names a path from here."""
    literal_start = re.split(r"[*?]", pattern)[0]
    return literal_start.startswith(program) or program.startswith(literal_start)
