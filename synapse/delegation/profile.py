"""A profile describes an agent, main or sub. Nothing in it grants: it can only take away."""

from collections.abc import Sequence
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.core.messages import Json

DEFAULT_TOOLS = "default"
"""In a list of tools, all that a run without a profile would have."""
ON_REQUEST = ("todo", "delegate", "browser_task", "edit_notebook", "generate_image", "speak")


class NamedGate(Frozen):
    name: str
    ask: str
    before: tuple[str, ...] = ()
    """Rules for the calls that are refused until it has been passed."""


class Profile(Frozen):
    name: str = "general"
    description: str = ""
    scope: str = "built-in"
    path: Path | None = None
    plugin: Path | None = None
    """The folder of the plugin that it comes from, or whose profile it overrides."""
    prompt: str = ""
    tools: Sequence[str] = (DEFAULT_TOOLS,)
    agents: Sequence[str] = ("*",)
    """The profiles that it may delegate to."""
    read_only: bool = False
    models: Sequence[str] = ()
    """None to inherit the run's, one that is fixed, or several to choose from."""
    effort: str | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    checks: Sequence[str] = ()
    advisory_checks: Sequence[str] = ()
    gates: Sequence[NamedGate] = ()

    def has_tool(self, name: str) -> bool:
        if name == "job":
            return self.has_tool("shell") or self.has_tool("delegate")
        by_default = DEFAULT_TOOLS in self.tools and name not in (*ON_REQUEST, "report_finding")
        return by_default or name == "give_up" or any(fnmatchcase(name, g) for g in self.tools)

    def may_delegate_to(self, name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in self.agents)

    def to_json(self) -> Json:
        return asdict(self) | {"path": self.path and str(self.path), "plugin": self._plugin_name}

    @property
    def _plugin_name(self) -> str | None:
        return self.plugin.parent.name if self.plugin else None
