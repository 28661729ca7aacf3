"""`browser_act`: one step, which is counted, recorded, and answered with the new page."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.browser.request import BrowseRequest
from synapse.browser.tab import Act, Tab
from synapse.core import tags
from synapse.core.errors import LimitReached, ToolError
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.core.text import count
from synapse.policy.decisions import Effects
from synapse.workspace.destination import Destination

_STEPS_IN_VAIN = 8


class ActArguments(Arguments):
    action: Act
    element: str | None = Field(None, description="Its number, such as e3")
    text: str | None = Field(
        None,
        description="type: the field's new value. select: the option. press: a key such as Enter. "
        "scroll: down, up, top or bottom. wait: seconds. click: for a dialog, cancel or the answer",
    )


@dataclass
class BrowserAct(Tool[ActArguments]):
    name = "browser_act"
    description = "Do one thing on the page, and get the page as it then is."
    arguments = ActArguments
    tab: Tab
    request: BrowseRequest
    refusals: Callable[[], Awaitable[list[str]]]
    """What the network policy has stopped since the last time."""
    roots: Sequence[Path]
    redact: Redactor
    _states: set[int] = field(default_factory=set)
    _in_vain: int = 0

    def plan(self, arguments: ActArguments) -> Action:
        target = self.tab.reader.targets.get(arguments.element or "")
        text = "…" if target and target.role == "password" else arguments.text
        label = f"{target.role} {json.dumps(target.name, ensure_ascii=False)}" if target else None
        decision = {
            "action": arguments.action,
            "element": arguments.element,
            "target": label,
            "text": text,
        }
        summary = " ".join(filter(None, decision.values()))
        return Action(summary, Effects(subject=summary), partial(self._run, arguments, decision))

    async def show(self, decision: Json, problem: str | None = None) -> Outcome:
        (view, notes), progress = await self.tab.look(), self.request.progress
        progress.url, progress.title, progress.text = view.url, view.title, view.text
        self._in_vain = self._in_vain + 1 if view.state in self._states else 0
        self._states.add(view.state)
        await self._record({**decision, "problem": problem, "url": view.url, "title": view.title})
        refusals = await self.refusals()
        notes += [f"Refused: {refusal}" for refusal in refusals]
        if progress.steps == self.request.max_steps:
            notes.append("That was your last step. Answer, or call give_up.")
        lines = [problem, *(f"[{tags.plain(note)}]" for note in notes), str(view)]
        return Outcome("\n".join(filter(None, lines)), problem is None, refusals=refusals)

    async def _run(self, arguments: ActArguments, decision: Json) -> Outcome:
        if self.request.progress.steps == self.request.max_steps:
            message = f"The goal was not reached in {count(self.request.max_steps, 'step')}."
            raise LimitReached("max_steps", message, hint="Raise --max-steps.")
        if self._in_vain == _STEPS_IN_VAIN:
            raise LimitReached(
                "no_progress", f"{_STEPS_IN_VAIN} steps in a row showed nothing new."
            )
        self.request.progress.steps += 1
        try:
            await self.tab.act(arguments.action, arguments.element, arguments.text)
        except ToolError as error:
            return await self.show(decision, str(error))
        return await self.show(decision)

    async def _record(self, facts: Json) -> None:
        if folder := self.request.record_dir:
            if self.request.progress.steps == 0:  # An earlier run's steps must not pass for these.
                for old in (*folder.glob("step-[0-9]*.png"), *folder.glob("step-[0-9]*.json")):
                    Destination(old, self.roots)  # It refuses a link out of the workspace.
                    old.unlink()
            stem = folder / f"step-{self.request.progress.steps:03}"
            document = json.dumps(
                self.redact({"version": 1, "step": self.request.progress.steps, **facts})
            )
            Destination(stem.with_suffix(".json"), self.roots).write(document.encode() + b"\n")
            if picture := await self.tab.screenshot():
                Destination(stem.with_suffix(".png"), self.roots).write(picture)
