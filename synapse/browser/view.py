"""A page as the model sees it: bounded text, and a numbered table of its controls."""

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

MAX_CONTROLS = 150
MAX_TEXT = 6000
MAX_FRAMES = 20

_TABLE_BYTES = 12_000
_FRAME_SECONDS = 10
_SCRIPT = Path(__file__).with_name("page.js").read_text("utf-8")


class _Control(BaseModel):
    id: str
    role: str
    name: str
    row: str
    detail: str


class _Reading(BaseModel):
    """A page can tamper with the script that reads it, so nothing here is taken on trust."""

    title: str = ""
    text: str = "[A frame is still loading, or does not respond. You can wait.]"
    hasAbove: bool = False
    hasBelow: bool = False
    isForeign: bool = False
    passwordNames: list[str] = []
    controls: list[_Control] = []


class Target(Frozen):
    frame: Frame
    id: str
    role: str
    name: str

    async def find(self) -> ElementHandle | None:
        """None unless it is still the element that was shown under its number."""
        with suppress(Error):
            return (await self.frame.evaluate_handle(_SCRIPT, {"check": self.id})).as_element()
        return None


class View(Frozen):
    url: str
    title: str
    text: str
    rows: list[tuple[str, str]]
    """Each control's number, and the rest of its line."""
    more: str

    @property
    def state(self) -> int:
        return hash((self.url, self.text, *(line for _, line in self.rows)))

    def __str__(self) -> str:
        table = "\n".join(f"{number} {line}" for number, line in self.rows) or "None."
        heading = f"URL: {self.url}\nTitle: {self.title}"
        text = tags.tagged("page-text", self.text)
        return "\n".join(
            filter(None, (tags.plain(heading), text, "Controls:", tags.plain(table), self.more))
        )


@dataclass
class Reader:
    """A number is never given to a second element, so an old one cannot hit something new."""

    targets: dict[str, Target] = field(default_factory=dict)
    _numbers: dict[tuple[Frame, str], str] = field(default_factory=dict)
    _passwords: set[str] = field(default_factory=set)
    """The names of such fields, which a form may send in its URL."""

    async def read(self, page: Page) -> View:
        frames = page.frames[:MAX_FRAMES]
        readings = await asyncio.gather(*map(_read, frames))
        found = [(f, c) for f, each in zip(frames, readings, strict=True) for c in each.controls]
        names, rows, room = Counter((c.role, c.name) for _, c in found), [], _TABLE_BYTES
        for frame, control in found[: 2 * MAX_CONTROLS]:
            line = _line(control, is_ambiguous=names[control.role, control.name] > 1)
            if (room := room - len(line.encode(errors="replace"))) >= 0:
                rows.append((self._number(frame, control), line))
        text = "\n[In a frame:]\n".join(filter(None, (each.text for each in readings)))
        top = readings[0]
        self._passwords.update(name for each in readings for name in each.passwordNames)
        is_cut = len(rows) < len(found) or any(each.hasBelow for each in readings)
        has_more = {"above": top.hasAbove, "below": is_cut or len(text) > 2 * MAX_TEXT}
        sides = [side for side in has_more if has_more[side]]
        more = f"[There is more {' and '.join(sides)}: scroll.]" if sides else ""
        place = one_line(self._masked(page.url), 2000), one_line(top.title)
        return View(*place, text[: 2 * MAX_TEXT], rows, more)

    def _masked(self, url: str) -> str:
        def mask(pair: re.Match[str]) -> str:
            return f"{pair[1]}=…" if unquote_plus(pair[1]) in self._passwords else pair[0]

        return re.sub(r"(?<=[?&])([^=&#?]+)=[^&#]*", mask, url)

    def _number(self, frame: Frame, control: _Control) -> str:
        number = self._numbers.setdefault((frame, control.id), f"e{len(self._numbers) + 1}")
        self.targets[number] = Target(frame, control.id, control.role, control.name)
        return number


async def _read(frame: Frame) -> _Reading:
    """One round trip."""
    with suppress(Error, TimeoutError, ValueError):
        async with asyncio.timeout(_FRAME_SECONDS if frame.parent_frame is None else 2):
            limits = {"maxControls": MAX_CONTROLS, "maxText": MAX_TEXT}
            # As one string, which is much faster to carry than as many values.
            text = await frame.evaluate(f"limits => JSON.stringify(({_SCRIPT})(limits))", limits)
            reading = _Reading.model_validate(json.loads(str(text)))
            # A frame of another origin cannot tell whether it is shown, so that takes two more.
            if reading.isForeign and not await (await frame.frame_element()).is_visible():
                return _Reading(text="")
        return reading
    return _Reading()


async def advance(page: Page) -> bool:
    """Scroll to the first thing that was left out, if anything was."""
    moved = await asyncio.gather(
        *(f.evaluate(_SCRIPT, {"advance": True}) for f in page.frames[:MAX_FRAMES])
    )
    return any(moved)


def _line(control: _Control, *, is_ambiguous: bool) -> str:
    def quoted(text: str) -> str:
        return json.dumps(one_line(text, 100), ensure_ascii=False)

    has_row = is_ambiguous and control.row not in ("", control.name)
    parts = [one_line(control.role, 20), quoted(control.name), one_line(control.detail, 1200)]
    return " ".join(filter(None, [*parts, f"in {quoted(control.row)}" if has_row else ""]))
