"""What a caller asks of a run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Literal

from synapse.core.events import Emit
from synapse.core.frozen import Frozen
from synapse.core.images import Image
from synapse.core.messages import Json
from synapse.core.modes import Mode
from synapse.providers.shared_limits import SharedLimits
from synapse.store.spool import Spool

if TYPE_CHECKING:
    from synapse.browser.request import BrowseRequest


class Attachment(Frozen):
    source: str
    content: str | Spool | Image


class Task(Frozen):
    prompt: str
    attachments: Sequence[Attachment] = ()
    whole: Spool | None = None
    """A prompt that is so long that `prompt` holds only its ends."""

    async def read(self, emit: Emit) -> "Task":
        """As a `ReadTask`, for one that is at hand already."""
        return self


ReadTask = Callable[[Emit], Awaitable[Task]]
"""Reading the task can take long and can warn, so it is part of the run."""


class Verdict(Frozen):
    """A person's response to what a paused session waits for."""

    kind: Literal["approve", "reject", "answer"]
    text: str = ""


class RunOptions(Frozen):
    """None leaves the choice to the environment and the config files."""

    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    agent: str | None = None
    mode: Mode | None = None
    read_only: bool = False
    no_writes: bool = False
    """`read_only` without the mode that it grants."""
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    protect: Sequence[str] = ()
    add_dirs: Sequence[str] = ()
    hosts: Sequence[str] = ()
    variables: Sequence[str] = ()
    tools: Sequence[str] = ()
    backend: str | None = None
    checks: Sequence[str] = ()
    recorded_checks: Sequence[str] = ()
    """From a recording or a caller of `serve`, which are trusted no more than a repository."""
    check_rounds: int | None = None
    check_timeout: float | None = None
    require_changes: bool = False
    review: bool = False
    review_model: str | None = None
    output_schema: Json | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    pause: bool = False
    verdict: Verdict | None = None
    dry_run: bool = False
    rollback: bool = False
    patch: str | None = None
    left_out: Sequence[str] = ()
    """Globs of the absolute paths that a dry run's copy goes without."""
    shared_limits: SharedLimits = field(default_factory=SharedLimits, compare=False)
    browse: "BrowseRequest | None" = None
    """Makes it a run of `browse`."""
