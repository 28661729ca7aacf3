"""A page as the model sees it: a limited amount of text, and a numbered table of its controls."""

import asyncio
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_plus

from playwright.async_api import ElementHandle, Error, Frame, Page
from pydantic import BaseModel

from synapse.core import tags
from synapse.core.frozen import Frozen
from synapse.core.text import one_line

_MAX_FRAMES = 20
_MAX_FRAME_CONTROLS = 150
_MAX_FRAME_TEXT = 6000
_MAX_PAGE_CONTROLS = 2 * _MAX_FRAME_CONTROLS
_MAX_PAGE_TEXT = 2 * _MAX_FRAME_TEXT
_MAX_TABLE_BYTES = 12_000
_MAIN_FRAME_SECONDS = 10
_CHILD_FRAME_SECONDS = 2
_PAGE_SCRIPT = Path(__file__).with_name("page.js").read_text("utf-8")


class _Control(BaseModel):
    """A link, button or field, as `page.js` reports it."""

    id: str
    role: str
    name: str
    row: str
    """The text of the row or list item around it, which tells controls of one name apart."""
    detail: str
    """Its value or state."""


class _FrameContent(BaseModel):
    """What `page.js` returns for one frame. It is validated, since a page can tamper with it."""

    title: str = ""
    text: str = "[A frame is still loading, or does not respond. You can wait.]"
    hasAbove: bool = False
    hasBelow: bool = False
    isCrossOrigin: bool = False
    passwordNames: list[str] = []
    controls: list[_Control] = []


class ElementRef(Frozen):
    """A reference to a control that the model was shown."""

    frame: Frame
    id: str
    role: str
    name: str

    async def find(self) -> ElementHandle | None:
        """Return the element, or None if it is gone or has changed since it was shown."""
        with suppress(Error):
            handle = await self.frame.evaluate_handle(_PAGE_SCRIPT, {"findId": self.id})
            return handle.as_element()
        return None


class View(Frozen):
    """A snapshot of a page. `str()` gives the text that the model sees."""

    url: str
    title: str
    text: str
    rows: list[tuple[str, str]]
    """The number and the description of each control."""
    scroll_hint: str
    """A line that says where content was left out, or "" if none was."""

    @property
    def fingerprint(self) -> int:
        """A hash of the page's content, which ignores how the controls are numbered."""
        return hash((self.url, self.text, *(description for _, description in self.rows)))

    def __str__(self) -> str:
        table = "\n".join(f"{number} {description}" for number, description in self.rows)
        sections = (
            tags.escape_tags(f"URL: {self.url}\nTitle: {self.title}"),
            tags.tagged("page-text", self.text),
            "Controls:",
            tags.escape_tags(table or "None."),
            self.scroll_hint,
        )
        return "\n".join(section for section in sections if section)


@dataclass
class PageReader:
    """Reads pages into views, and gives their controls numbers such as `e3`.

    A number is never reused for another element, so a stale one cannot hit something new.
    """

    elements: dict[str, ElementRef] = field(default_factory=dict)
    """Every control that has been numbered, by its number."""
    _numbers: dict[tuple[Frame, str], str] = field(default_factory=dict)
    _password_names: set[str] = field(default_factory=set)
    """The names of the password fields seen so far, which a form may send in its URL."""

    async def read(self, page: Page) -> View:
        """Read all of a page's frames at once, and combine them into one view."""
        frames = page.frames[:_MAX_FRAMES]
        contents = await asyncio.gather(*(_read_frame(frame) for frame in frames))
        controls = [
            (frame, control)
            for frame, content in zip(frames, contents, strict=True)
            for control in content.controls
        ]
        rows = self._build_rows(controls)
        text = "\n[In a frame:]\n".join(content.text for content in contents if content.text)
        for content in contents:
            self._password_names.update(content.passwordNames)

        main_frame = contents[0]
        has_below = (
            len(rows) < len(controls)
            or any(content.hasBelow for content in contents)
            or len(text) > _MAX_PAGE_TEXT
        )
        return View(
            url=one_line(self._mask_passwords(page.url), 2000),
            title=one_line(main_frame.title),
            text=text[:_MAX_PAGE_TEXT],
            rows=rows,
            scroll_hint=_scroll_hint(has_above=main_frame.hasAbove, has_below=has_below),
        )

    def _build_rows(self, controls: list[tuple[Frame, _Control]]) -> list[tuple[str, str]]:
        """Return the number and description of as many controls as fit in the table."""
        name_counts = Counter((control.role, control.name) for _, control in controls)
        rows = []
        table_bytes = 0
        for frame, control in controls[:_MAX_PAGE_CONTROLS]:
            is_ambiguous = name_counts[control.role, control.name] > 1
            description = _describe(control, is_ambiguous=is_ambiguous)
            table_bytes += len(description.encode(errors="replace"))
            if table_bytes > _MAX_TABLE_BYTES:
                break
            rows.append((self._assign_number(frame, control), description))
        return rows

    def _assign_number(self, frame: Frame, control: _Control) -> str:
        number = self._numbers.setdefault((frame, control.id), f"e{len(self._numbers) + 1}")
        self.elements[number] = ElementRef(frame, control.id, control.role, control.name)
        return number

    def _mask_passwords(self, url: str) -> str:
        """Hide the value of each query parameter that is named like a password field."""

        def mask(parameter: re.Match[str]) -> str:
            name = parameter[1]
            if unquote_plus(name) in self._password_names:
                return f"{name}=…"
            return parameter[0]

        return re.sub(r"(?<=[?&])([^=&#?]+)=[^&#]*", mask, url)


async def scroll_to_omitted(page: Page) -> bool:
    """Scroll to the first content that the last view left out. Return whether there was any."""
    frames = page.frames[:_MAX_FRAMES]
    scrolled = await asyncio.gather(
        *(frame.evaluate(_PAGE_SCRIPT, {"scrollToOmitted": True}) for frame in frames)
    )
    return any(scrolled)


async def _read_frame(frame: Frame) -> _FrameContent:
    """Read a frame, usually in one round trip. Return a placeholder if that fails or times out."""
    timeout = _MAIN_FRAME_SECONDS if frame.parent_frame is None else _CHILD_FRAME_SECONDS
    limits = {"maxControls": _MAX_FRAME_CONTROLS, "maxText": _MAX_FRAME_TEXT}
    # Playwright transfers one JSON string much faster than many separate values.
    script = f"limits => JSON.stringify(({_PAGE_SCRIPT})(limits))"
    with suppress(Error, TimeoutError, ValueError):
        async with asyncio.timeout(timeout):
            text = await frame.evaluate(script, limits)
            content = _FrameContent.model_validate(json.loads(str(text)))
            # A cross-origin frame cannot tell whether it is visible. That takes two more trips.
            if content.isCrossOrigin:
                frame_element = await frame.frame_element()
                if not await frame_element.is_visible():
                    return _FrameContent(text="")
        return content
    return _FrameContent()


def _describe(control: _Control, *, is_ambiguous: bool) -> str:
    """Return a control's line in the table. One with an ambiguous name also gets its row."""
    parts = [one_line(control.role, 20), _quote(control.name), one_line(control.detail, 1200)]
    if is_ambiguous and control.row not in ("", control.name):
        parts.append(f"in {_quote(control.row)}")
    return " ".join(part for part in parts if part)


def _quote(text: str) -> str:
    return json.dumps(one_line(text, 100), ensure_ascii=False)


def _scroll_hint(*, has_above: bool, has_below: bool) -> str:
    directions = []
    if has_above:
        directions.append("above")
    if has_below:
        directions.append("below")
    if not directions:
        return ""
    return f"[There is more {' and '.join(directions)}: scroll.]"
