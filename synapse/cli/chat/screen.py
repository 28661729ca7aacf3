"""The terminal: one line that is always open for typing, and what is printed above it."""

import asyncio
from collections.abc import Awaitable, Iterable
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import emacs_mode, is_searching
from prompt_toolkit.history import FileHistory, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text

from synapse.cli.progress import PlainProgress
from synapse.config.process_env import ProcessEnv
from synapse.core.events import Event, ToolFinished
from synapse.core.redaction import Redactor
from synapse.core.text import visible
from synapse.store.files import make_private_folder

_HEADER = "# synapse chat history, version 1\n"


class _History(FileHistory):
    def __init__(self, path: Path, redact: Redactor) -> None:
        if not path.exists():
            make_private_folder(path.parent)
            path.touch(0o600)
            path.write_text(_HEADER)
        super().__init__(path)
        self._redact = redact

    def store_string(self, string: str) -> None:
        super().store_string(self._redact(string))


class Screen(PlainProgress):
    def __init__(
        self, env: ProcessEnv, commands: Iterable[str], verbosity: int, *, keep: bool
    ) -> None:
        super().__init__(verbosity)
        self.label = "> "
        self._printing: Awaitable[None] | None = None
        redact = env.redactor()
        editor = Path(env.variable("VISUAL") or env.variable("EDITOR") or "").name
        self._console = Console(highlight=False, force_terminal=True)
        self._editor = PromptSession[str](
            lambda: self.label,
            history=_History(env.data_dir / "history", redact) if keep else InMemoryHistory(),
            completer=WordCompleter(list(commands), sentence=True),
            complete_while_typing=False,
            key_bindings=_keys(),
            vi_mode=editor in ("vi", "vim", "nvim"),
            prompt_continuation="… ",
            reserve_space_for_menu=0,
        )

    async def read(self) -> str | None:
        """None for Ctrl-C. Ctrl-D raises EOFError."""
        try:
            return await self._editor.prompt_async(handle_sigint=False)
        except KeyboardInterrupt:
            return None

    def ask(self, label: str) -> None:
        self.label = label
        self._editor.app.invalidate()

    def toggle_vi(self) -> bool:
        is_on = self._editor.editing_mode is not EditingMode.VI
        self._editor.editing_mode = EditingMode.VI if is_on else EditingMode.EMACS
        return is_on

    def step(self, event: Event) -> None:
        super().step(event)
        if isinstance(event, ToolFinished) and event.diff and self.verbosity == 0:
            self.diff(event.diff)

    def line(self, text: str, style: str = "") -> None:
        self._print(Text(visible(text), style), soft_wrap=True)

    def answer(self, text: str) -> None:
        self._print(Markdown(visible(text), hyperlinks=False))

    async def flushed(self) -> None:
        if self._printing:
            await asyncio.shield(self._printing)

    def _print(self, what: Text | Markdown, *, soft_wrap: bool = False) -> None:
        """Above the open line. These run in order."""
        self._printing = run_in_terminal(lambda: self._console.print(what, soft_wrap=soft_wrap))


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter", filter=emacs_mode)
    def break_the_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    return keys
