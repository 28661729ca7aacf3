"""What is asked of a browser, and what came of it."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from synapse.core.errors import InvalidError, needs_extra
from synapse.core.frozen import Frozen
from synapse.core.result import RunResult
from synapse.core.text import one_line
from synapse.delegation.profile import Profile
from synapse.policy.network import Url

MAX_STEPS = 30

_SPARE_TURNS = 10


@dataclass
class Progress:
    """How far a visit has come. It outlasts the browser."""

    url: str = ""
    title: str = ""
    text: str = ""
    steps: int = 0


class BrowseRequest(Frozen):
    url: str
    max_steps: int = MAX_STEPS
    record_dir: Path | None = None
    cdp_url: str | None = None
    progress: Progress = field(default_factory=Progress)

    @property
    def target(self) -> Url:
        try:
            return Url.parse(self.url)
        except ValueError:
            message = f"{one_line(self.url)} is not an http:// or https:// URL without a password."
            raise InvalidError("usage", message) from None

    @property
    def max_turns(self) -> int:
        return self.max_steps + _SPARE_TURNS

    @property
    def profile(self) -> Profile:
        prompt = Path(__file__).with_name("profile.md").read_text("utf-8").strip()
        return Profile("browser", prompt=prompt, tools=(), max_turns=self.max_turns)


class BrowseResult(Frozen):
    status: Literal["done", "blocked", "failed"]
    reason: str
    final_url: str
    final_title: str
    final_text: str
    steps: int
    elapsed_ms: int

    @classmethod
    def of(cls, result: RunResult, so_far: Progress) -> "BrowseResult":
        page = (so_far.url, so_far.title, so_far.text, so_far.steps, result.duration_ms)
        if (error := result.error) is None:
            return cls("done", result.answer, *page)
        if result.status in ("blocked", "limit"):
            return cls("blocked", error.message, *page)
        return cls("failed", " ".join(filter(None, (error.message, error.hint))), *page)

    @property
    def exit_code(self) -> int:
        return {"done": 0, "blocked": 4, "failed": 1}[self.status]


def has_browser_extra() -> bool:
    return all(map(find_spec, ("playwright", "websockets")))


def require_browser_extra() -> None:
    if not has_browser_extra():
        raise needs_extra("browser", "The browser")
