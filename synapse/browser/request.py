"""The request and the result of a browsing task."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from synapse.core.errors import InvalidError, missing_extra_error
from synapse.core.frozen import Frozen
from synapse.core.result import RunResult
from synapse.core.text import one_line
from synapse.delegation.profile import Profile
from synapse.policy.network import Url

MAX_STEPS = 30

_EXTRA_TURNS = 10
"""How many turns the agent gets beyond its steps, such as the one for its answer."""

BrowseStatus = Literal["done", "blocked", "failed"]
_EXIT_CODES = {"done": 0, "blocked": 4, "failed": 1}


@dataclass
class BrowseProgress:
    """The latest page and the step count of a browsing task, kept after the browser closes."""

    url: str = ""
    title: str = ""
    text: str = ""
    steps: int = 0


class BrowseRequest(Frozen):
    """The start page and the options of a browsing task."""

    url: str
    max_steps: int = MAX_STEPS
    record_dir: Path | None = None
    """The folder where each step's details and screenshot are saved."""
    cdp_url: str | None = None
    """The DevTools URL of a running browser, to use instead of starting one."""
    progress: BrowseProgress = field(default_factory=BrowseProgress)
    """How far the task has come. Each step updates it."""

    @property
    def start_url(self) -> Url:
        """The parsed `url`. Raises `InvalidError` unless it is HTTP(S), with no password."""
        try:
            return Url.parse(self.url)
        except ValueError:
            message = f"{one_line(self.url)} is not an http:// or https:// URL without a password."
            raise InvalidError("usage", message) from None

    @property
    def max_turns(self) -> int:
        """The browsing agent's turn limit."""
        return self.max_steps + _EXTRA_TURNS

    @property
    def profile(self) -> Profile:
        """The browsing agent's profile, which has none of the usual tools."""
        prompt = Path(__file__).with_name("profile.md").read_text("utf-8").strip()
        return Profile("browser", prompt=prompt, tools=(), max_turns=self.max_turns)


class BrowseResult(Frozen):
    """How a browsing task ended, and on which page."""

    status: BrowseStatus
    reason: str
    """The agent's answer, or the message of the error that stopped it."""
    final_url: str
    final_title: str
    final_text: str
    steps: int
    elapsed_ms: int

    @classmethod
    def from_run(cls, result: RunResult, progress: BrowseProgress) -> "BrowseResult":
        """Build the result from the browsing agent's run and its last progress."""
        status, reason = _status_and_reason(result)
        return cls(
            status=status,
            reason=reason,
            final_url=progress.url,
            final_title=progress.title,
            final_text=progress.text,
            steps=progress.steps,
            elapsed_ms=result.duration_ms,
        )

    @property
    def exit_code(self) -> int:
        """The exit code of the `browse` command."""
        return _EXIT_CODES[self.status]


def has_browser_extra() -> bool:
    """Return whether the packages of the `browser` extra are installed."""
    return all(find_spec(name) for name in ("playwright", "websockets"))


def require_browser_extra() -> None:
    """Raise an error that says how to install the `browser` extra, if it is missing."""
    if not has_browser_extra():
        raise missing_extra_error("browser", "The browser")


def _status_and_reason(result: RunResult) -> tuple[BrowseStatus, str]:
    error = result.error
    if error is None:
        return "done", result.answer
    if result.status in ("blocked", "limit"):
        return "blocked", error.message
    return "failed", " ".join(text for text in (error.message, error.hint) if text)
