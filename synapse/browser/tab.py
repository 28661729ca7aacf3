"""The page that the agent is on, and the seven things that it can do there."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from playwright.async_api import (
    BrowserContext,
    Dialog,
    ElementHandle,
    Error,
    Page,
    Request,
    Response,
)

from synapse.browser.chromium import cause
from synapse.browser.view import Reader, View, advance
from synapse.core.errors import SynapseError, ToolError
from synapse.core.text import one_line
from synapse.network.proxy import UNREACHABLE

Act = Literal["click", "type", "select", "press", "scroll", "wait", "back"]

_WINDOW = {"width": 1280, "height": 720}
"""Playwright's default."""
_ACT_MS = 5000
_LOAD_MS = 30_000
_QUIET_SECONDS = 0.2
_SETTLE_SECONDS = 3
_MAX_WAIT_SECONDS = 10
_MAX_NOTES = 10
# No shortcut that could reach the clipboard, or the browser's own windows.
_KEY = re.compile(
    r"(Shift\+)?(Tab|Enter|Escape|Space|Backspace|Delete|Home|End|Page(Up|Down)|Arrow\w+|\S)"
    r"|(Control|Meta)\+(a|Enter)"
)


class Tab:
    def __init__(self, context: BrowserContext, on_request: Callable[[str], None]) -> None:
        self.reader = Reader()
        self._context = context
        self._notes: list[str] = []
        self._reply = ""
        """What a prompt dialog is answered with."""
        self._loading: dict[Request, float] = {}
        self._last_activity = 0.0
        context.set_default_timeout(_ACT_MS)
        context.set_default_navigation_timeout(_LOAD_MS)
        context.on("request", lambda request: on_request(request.url))
        context.on("request", self._begin)
        context.on("requestfinished", self._end)
        context.on("requestfailed", self._end)
        context.on("response", self._judge)
        context.on("dialog", self._answer)
        context.on("page", self._adopt)

    @property
    def page(self) -> Page:
        """The newest, so a new tab is followed, and left again when it closes."""
        if not (pages := [page for page in self._context.pages if not page.is_closed()]):
            raise SynapseError("browser", "The browser has closed.")
        return pages[-1]

    async def open(self, url: str) -> None:
        try:
            page = await self._context.new_page()
            answer = await page.goto(url, wait_until="domcontentloaded")
        except Error as error:
            raise SynapseError("browser", f"Cannot open {one_line(url)}: {cause(error)}") from None
        if answer and answer.status == 502 and answer.status_text.startswith(UNREACHABLE):
            raise SynapseError("browser", f"Cannot open {one_line(url)}. {answer.status_text}")

    async def look(self) -> tuple[View, list[str]]:
        """The page once it has come to rest, and what happened on the way."""
        self._last_activity = start = time.monotonic()
        while time.monotonic() < start + _SETTLE_SECONDS and self._is_busy():
            await asyncio.sleep(0.02)
        with suppress(Error):
            await self.page.wait_for_load_state("domcontentloaded", timeout=_LOAD_MS)
        view = await self.reader.read(self.page)
        notes, self._notes = self._notes, []
        return view, notes

    async def act(self, action: Act, number: str | None, text: str | None) -> None:
        """A ToolError says why it was not done."""
        self._reply = text or ""
        try:
            async with asyncio.timeout(2 * _LOAD_MS / 1000):
                if action in ("click", "type", "select") or (
                    number and action in ("press", "scroll")
                ):
                    await self._on_element(action, await self._find(number), text)
                else:
                    await self._on_page(action, text)
        except Error as error:
            is_covered = "intercepts pointer events" in error.message
            raise ToolError("Something lies over it." if is_covered else cause(error)) from None
        except TimeoutError:
            raise ToolError("The page does not respond.") from None

    async def screenshot(self) -> bytes | None:
        with suppress(Error):
            return await self.page.screenshot()
        return None

    async def _find(self, number: str | None) -> ElementHandle:
        if (target := self.reader.targets.get(number or "")) is None:
            raise ToolError("Not done: give `element`, a number from the table such as e3.")
        if target.frame.page is not self.page or (element := await target.find()) is None:
            raise ToolError(f"Not done: {number} has changed or gone. Choose again from this page.")
        return element

    async def _on_element(self, action: Act, element: ElementHandle, text: str | None) -> None:
        if action == "click":
            await element.click(no_wait_after=True)
        elif action == "scroll":
            await element.hover()
            await self._scroll(text)
        elif text is None:
            raise ToolError(f"Not done: {action} needs `text`.")
        elif action == "type":
            await element.fill(text)
            await self.page.keyboard.press("Shift")  # For pages that listen only for keys.
        elif action == "press":
            await element.press(_key(text), no_wait_after=True)
        else:
            await element.select_option(index=await _option(element, text))

    async def _on_page(self, action: Act, text: str | None) -> None:
        if action == "press":
            await self.page.keyboard.press(_key(text or ""))
        elif action == "scroll":
            if text not in (None, "down") or not await advance(self.page):
                await self.page.mouse.move(_WINDOW["width"] / 2, _WINDOW["height"] / 2)
                await self._scroll(text)
        elif action == "wait":
            seconds = float(text) if text and re.fullmatch(r"\d{1,9}(\.\d+)?", text) else 1
            await asyncio.sleep(min(seconds, _MAX_WAIT_SECONDS))
        else:
            page, before = self.page, self.page.url
            await page.go_back(wait_until="commit")
            if page.url in (before, "about:blank") and len(self._context.pages) > 1:
                await page.close()
            elif page.url == "about:blank":
                await page.go_forward(wait_until="commit")
                raise ToolError("Not done: this is the first page.")

    async def _scroll(self, direction: str | None) -> None:
        height = _WINDOW["height"] * 0.9
        distances = {"down": height, "up": -height, "top": -1e7, "bottom": 1e7}
        if (distance := distances.get(direction or "down")) is None:
            raise ToolError(f"Not done: `text` must be one of {', '.join(distances)}.")
        await self.page.mouse.wheel(0, distance)

    def _is_busy(self) -> bool:
        now = time.monotonic()
        # A request that stays open, as for live reloading, is not waited for again.
        is_loading = any(now - began < _SETTLE_SECONDS for began in self._loading.values())
        return is_loading or now < self._last_activity + _QUIET_SECONDS

    def _begin(self, request: Request) -> None:
        self._loading[request] = self._last_activity = time.monotonic()

    def _end(self, request: Request) -> None:
        self._loading.pop(request, None)
        self._last_activity = time.monotonic()

    def _judge(self, response: Response) -> None:
        if response.status >= 400 and response.request.resource_type in (
            "document",
            "xhr",
            "fetch",
        ):
            address = one_line(response.url.partition("?")[0])
            self._note(f"HTTP {response.status} from {address}")

    def _adopt(self, page: Page) -> None:
        page.on("download", lambda _: self._note("A download was refused."))
        if len(self._context.pages) > 1:
            self._note("A new tab opened, and you are in it. `back` leaves it.")

    async def _answer(self, dialog: Dialog) -> None:
        is_declined = dialog.type == "confirm" and self._reply.lower() in ("no", "cancel")
        fate = "declined" if is_declined else "accepted"
        self._note(f'A dialog ({dialog.type}) was {fate}: "{one_line(dialog.message, 500)}"')
        with suppress(Error):
            await (
                dialog.dismiss()
                if is_declined
                else dialog.accept(self._reply or dialog.default_value)
            )

    def _note(self, text: str) -> None:
        self._notes = [*self._notes, text][-_MAX_NOTES:]


async def _option(select: ElementHandle, text: str) -> int:
    """By its label or value, or by the start of a label, since the table shortens those."""
    options = await select.evaluate("e => [...e.options ?? []].map(o => [o.label, o.value])")
    names = [(" ".join(str(label).split()), value) for label, value in options]
    exact = [at for at, pair in enumerate(names) if text in pair]
    found = exact[:1] or [at for at, (label, _) in enumerate(names) if label.startswith(text)]
    if len(found) != 1:
        raise ToolError(f"Not done: {len(found)} options of a select begin with that.")
    return found[0]


def _key(text: str) -> str:
    if not _KEY.fullmatch(text):
        raise ToolError("Not done: `text` must be a key, such as Enter, Tab, Escape or ArrowDown.")
    return text
