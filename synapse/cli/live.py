"""Progress for a terminal: the same steps in colour, with streamed text, diffs and a spinner."""

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from synapse.cli.progress import PlainProgress
from synapse.core import events
from synapse.core.text import inert, one_line

_FAILURE_ROWS = 6
_STREAMED_ROWS = 8


class LiveProgress(PlainProgress):
    """Everything goes through `Text`, which Rich never reads as markup."""

    def __init__(self, verbosity: int) -> None:
        super().__init__(verbosity)
        self._console = Console(stderr=True, highlight=False)
        self._spinner = Spinner("dots")
        self._live: Live | None = None
        self._streamed = ""
        self._tokens = 0

    def step(self, event: events.Event) -> None:
        match event:
            case events.Event(agent=str()):  # The spinner and the stream are the main agent's.
                super().step(event)
            case events.TurnStarted():
                self._wait(f"turn {event.turn}, {self._tokens:,} tokens so far")
            case events.TextStreamed():
                self._streamed = (self._streamed + event.text)[-2000:]
            case events.Retrying():
                self._streamed = ""
                super().step(event)
            case events.TurnFinished():
                self.pause()
                self._tokens += event.usage.input_tokens + event.usage.output_tokens
                if event.tool_calls and event.text.strip():  # An answer goes to stdout instead.
                    self.line(event.text.strip(), "")
            case events.ToolStarted(tool="shell", summary=command) | events.CheckStarted(command):
                self._wait(one_line(command, 70))
            case events.ToolFinished(diff=str(diff)):
                super().step(event)
                if self.verbosity == 0:
                    self.diff(diff)
            case _:
                self.pause()
                super().step(event)

    def details(self, text: str, *, failed: bool) -> None:
        super().details(text, failed=failed)
        rows = text.rstrip("\n").split("\n")
        if self.verbosity == 0 and failed and len(rows) > 1:
            for row in rows[-_FAILURE_ROWS:]:
                self.line(f"  | {row[:200]}", "dim")

    def line(self, text: str, style: str) -> None:
        self._console.print(Text(inert(text), style), soft_wrap=True)

    def pause(self) -> None:
        if self._live:
            self._live.stop()
        self._live, self._streamed = None, ""

    def _wait(self, label: str) -> None:
        self.pause()
        self._spinner.update(text=Text(inert(label), "dim"))
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            transient=True,
            refresh_per_second=12,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start(refresh=True)

    def _render(self) -> RenderableType:
        if not self._streamed:
            return self._spinner
        rows = Text(inert(self._streamed)).wrap(self._console, self._console.width)
        return Group(*rows[-_STREAMED_ROWS:], self._spinner)
