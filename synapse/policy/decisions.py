"""Decides on what a call would do, so that no tool can skip a check by its name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from synapse.core.frozen import Frozen
from synapse.core.modes import Mode
from synapse.policy import network, rules
from synapse.policy.boundary import Boundary, Zone
from synapse.policy.guard import catastrophe
from synapse.policy.network import HostRule, Url
from synapse.policy.rules import READERS, WRITERS, Rule, Rules

Verdict = Literal["deny", "ask", "allow"]
VERDICTS: tuple[Verdict, ...] = ("deny", "ask", "allow")
"""The strictest first."""
_OBJECTIONS = ("give_up", "report_finding")


class Effects(Frozen):
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    command: str | None = None
    url: Url | None = None
    commits: bool = False
    subject: str | None = None
    """What a rule's pattern is matched against, where that is none of the above."""
    remembers: Path | None = None
    """The memory that it adds to. Its scope is the subject."""
    server_tool: str | None = None
    """An MCP tool, by the name that its server knows. What that does, nobody can tell."""

    @property
    def may_change(self) -> bool:
        return bool(self.writes or self.command or self.remembers or self.server_tool)


class Decision(Frozen):
    verdict: Verdict
    reason: str
    rule: str | None = None


class Policy(Frozen):
    """The boundary comes first, then deny rules, ask rules, allow rules, and last the mode."""

    mode: Mode
    boundary: Boundary
    rules: Rules
    hosts: tuple[HostRule, ...] = ()
    home: Path = Path("/")
    trusted: bool = False
    """The user has answered a question with full access, so only ask rules still ask."""
    dry_run: bool = False

    @property
    def is_confined(self) -> bool:
        """Whether commands run in a sandbox."""
        return self.mode is Mode.AUTO or self.dry_run or not self.boundary.writable

    def decide(self, tool: str, effects: Effects) -> Decision:
        """The strictest of the decisions on each effect."""
        decisions = [self._on_path(tool, path, writing=False) for path in effects.reads]
        decisions += [self._on_path(tool, path, writing=True) for path in effects.writes]
        if effects.command is not None:
            decisions.append(self._on_command(tool, effects.command))
        if effects.url:
            decisions.append(self._on_url(tool, effects.url))
        if effects.server_tool:
            names, reason = (tool, effects.server_tool), "an MCP server acts outside the boundary"
            decisions.append(self._only_by_rule(names, effects.subject or "", reason))
        elif effects.remembers:
            decisions.append(self._on_memory(tool, effects.remembers, effects.subject or ""))
        elif effects.subject:
            decisions.append(self._on_subject(tool, self._on_history(effects), effects.subject))
        return min(
            decisions or [self._by_rules(tool, Decision("allow", "touches nothing"))],
            key=lambda decision: VERDICTS.index(decision.verdict),
        )

    def may_read(self, path: Path) -> bool:
        """Whether `path` can be shown without asking, as a search that finds it would."""
        restricting = (*self.rules.deny, *self.rules.ask)
        return self.boundary.is_open(path) and not self._path_rule(restricting, READERS, path)

    def may_list(self, path: Path) -> bool:
        is_outside = self.boundary.zone(path) is Zone.OUTSIDE
        return not is_outside and not self._path_rule(self.rules.deny, READERS, path)

    def may_use(self, tool: str, subject: str) -> bool:
        return self.decide(tool, Effects(subject=subject)).verdict != "deny"

    def covers(self, rules: Sequence[str], tool: str, effects: Effects) -> bool:
        """Whether these, as deny rules, would refuse the call. An objection is never covered."""
        denying = replace(self, rules=Rules.parse(deny=rules, ask=(), allow=()))
        return tool not in _OBJECTIONS and denying.decide(tool, effects).rule is not None

    def forbids(self, tool: str) -> bool:
        """Whether the rules refuse every call of `tool`."""
        asking = self.rules.ask if self.mode is not Mode.ASK else ()
        return rules.on_tool((*self.rules.deny, *asking), tool) is not None

    def _on_path(self, tool: str, path: Path, *, writing: bool) -> Decision:
        zone = self.boundary.zone(path)
        if zone is Zone.OUTSIDE:
            return Decision("deny", f"{path} is outside the workspace {self.boundary.root}")
        if zone is Zone.GIT:
            return Decision("deny", f"{path} belongs to git; read it with git commands")
        if writing and self.boundary.is_read_only(path):
            return Decision("deny", f"{path} is read-only in this run")
        # An edit that misses shows the file, so what may not be read may not be written.
        bound = (*READERS, *WRITERS) if writing else READERS
        deny, ask = (self._path_rule(r, bound, path) for r in (self.rules.deny, self.rules.ask))
        if zone is Zone.SECRET:
            verdict = "deny" if self.mode is Mode.AUTO else self._sensitive
            default = Decision(verdict, f"{path} is a secret file")
            return self._by_rules(tool, default, deny, ask, can_allow=False)
        if not writing:
            return self._by_rules(tool, Decision("allow", "reads in the workspace"), deny, ask)
        allow = rules.on_path(self.rules.allow, WRITERS, path, self.boundary.roots, any_case=False)
        default = Decision(self._sensitive, "writes in the workspace")
        return self._by_rules(tool, default, deny, ask, allow)

    def _on_command(self, tool: str, command: str) -> Decision:
        if not self.is_confined and (harm := catastrophe(command, self.home, self.boundary.roots)):
            return Decision("deny", f"it would {harm}, which no mode allows")
        where = "in the sandbox" if self.is_confined else "on the host"
        return self._by_rules(
            tool,
            Decision(self._sensitive, f"runs {where}"),
            rules.on_any_command(self.rules.deny, command),
            rules.on_any_command(self.rules.ask, command),
            rules.on_every_command(self.rules.allow, command),
        )

    def _on_url(self, tool: str, url: Url) -> Decision:
        if not network.is_allowed(self.hosts, url.host, url.port):
            return Decision("deny", network.refusal(url.host, url.port))
        default = Decision(self._sensitive, f"reaches the allowed host {url.host}")
        return self._on_subject(tool, default, unquote(str(url)), url.host, url.authority)

    def _on_history(self, effects: Effects) -> Decision:
        if not effects.commits:
            return Decision("allow", "only reads")
        if self.dry_run or not self.boundary.writable:
            return Decision("deny", "the repository is read-only in this run")
        return Decision(self._sensitive, "commits to the repository")

    def _on_memory(self, tool: str, path: Path, scope: str) -> Decision:
        if self.dry_run or not self.boundary.writable:
            return Decision("deny", "memory is read-only in this run")
        if scope == "user":
            return self._only_by_rule((tool,), scope, "the user's memory reaches every project")
        if self.boundary.protects(path):
            return Decision("deny", f"{path} is protected")
        default = Decision(self._sensitive, "writes to the project's memory")
        deny, ask = (self._path_rule(r, WRITERS, path) for r in (self.rules.deny, self.rules.ask))
        by_path = self._by_rules(tool, default, deny, ask)
        by_scope = self._on_subject(tool, default, scope)
        return by_path if (deny or ask) and by_scope.verdict != "deny" else by_scope

    def _only_by_rule(self, names: tuple[str, ...], subject: str, reason: str) -> Decision:
        """For what no sandbox can hold. A rule about any of the tool's names counts."""

        def find(among: tuple[Rule, ...]) -> Rule | None:
            each = (rules.on_tool(among, n) or rules.on_subject(among, n, subject) for n in names)
            return next(filter(None, each), None)

        found = map(find, (self.rules.deny, self.rules.ask, self.rules.allow))
        decision = self._by_rules(names[0], Decision(self._sensitive, reason), *found)
        if decision.verdict == "allow" and decision.rule is None and self.is_confined:
            rule = names[0] if len(names) > 1 else f"{names[0]}({subject})"
            return Decision("deny", f"{reason}, so it needs the allow rule {rule}")
        return decision

    def _on_subject(self, tool: str, default: Decision, *subjects: str) -> Decision:
        lists = (self.rules.deny, self.rules.ask, self.rules.allow)
        return self._by_rules(tool, default, *(rules.on_subject(r, tool, *subjects) for r in lists))

    def _by_rules(
        self,
        tool: str,
        default: Decision,
        deny: Rule | None = None,
        ask: Rule | None = None,
        allow: Rule | None = None,
        *,
        can_allow: bool = True,
    ) -> Decision:
        """`deny`, `ask` and `allow` are the rules whose patterns match the effect."""
        if rule := deny or rules.on_tool(self.rules.deny, tool):
            return Decision("deny", f"the rule {rule} denies it", str(rule))
        if default.verdict == "deny":
            return default
        if rule := ask or rules.on_tool(self.rules.ask, tool):
            if self.mode is Mode.ASK:
                return Decision("ask", f"the rule {rule} asks for approval", str(rule))
            reason = f"the rule {rule} asks for approval, and {self.mode} mode never asks"
            return Decision("deny", reason, str(rule))
        if can_allow and (rule := allow or rules.on_tool(self.rules.allow, tool)):
            return Decision("allow", f"the rule {rule} allows it", str(rule))
        return default

    def _path_rule(
        self, among: tuple[Rule, ...], tools: tuple[str, ...], path: Path
    ) -> Rule | None:
        # A case-insensitive file system would otherwise open a denied file by another spelling.
        return rules.on_path(among, tools, path, self.boundary.roots, any_case=True)

    @property
    def _sensitive(self) -> Verdict:
        return "ask" if self.mode is Mode.ASK and not self.trusted else "allow"
