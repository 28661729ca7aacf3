"""The model's tools for memory and skills: `remember`, `search_memory` and `skill`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core import tags
from synapse.core.errors import InvalidError, ToolError
from synapse.core.frozen import Frozen
from synapse.core.redaction import Redactor
from synapse.memory import notes
from synapse.memory.notes import Note
from synapse.memory.notes_inbox import entry_of
from synapse.memory.search import ranked
from synapse.memory.skills import Skill
from synapse.memory.store import MAIN, Memory, Scope, validate_note
from synapse.policy.decisions import Effects

_MAX_RESULTS = 20


class RememberArguments(Arguments):
    """The arguments of `remember`."""

    text: str
    scope: Scope | None = None


class Remember(Frozen, Tool[RememberArguments]):
    """The tool that saves a note to the project's or the user's memory."""

    name = "remember"
    description = "Save one lasting fact that is hard to find out. No secrets, no progress."
    arguments = RememberArguments
    memory: Memory
    session: str
    redact: Redactor
    make_project_folder: Callable[[], Awaitable[list[str]]]
    """Creates the project's `.synapse`, and returns notices of side effects for the model."""
    on_saved: Callable[[Note], None]

    def plan(self, arguments: RememberArguments) -> Action:
        scope = arguments.scope or "project"
        try:
            validate_note(arguments.text, self.redact)
            path = self.memory.folder(scope) / MAIN
        except InvalidError as error:
            raise ToolError(f"Not saved. {error.message}") from None
        run = partial(self._save, arguments.text, scope)
        effects = Effects(subject=scope, memory_file=path)
        return Action(f"({scope}) {notes.tidy(arguments.text)}", effects, run)

    def example(self, argument: str | None) -> dict[str, str]:
        return {"text": "x", "scope": argument or "project"}

    async def _save(self, text: str, scope: Scope) -> Outcome:
        notices = []
        if scope == "project":
            notices = await self.make_project_folder()
        try:
            note, is_new = await asyncio.to_thread(self.memory.add, text, scope, self.session)
        except InvalidError as error:
            raise ToolError(f"Not saved. {error.message}") from None
        self.on_saved(note)
        status = "Saved." if is_new else "Memory already holds that."
        return Outcome(" ".join([status, *notices]))


class SearchArguments(Arguments):
    """The arguments of `search_memory`."""

    query: str = Field(min_length=1)


class SearchMemory(Frozen, Tool[SearchArguments]):
    """The tool that searches all notes, for when memory is too large to be sent whole."""

    name = "search_memory"
    description = "Search all notes in memory by their words. The best come first."
    concurrent = True
    arguments = SearchArguments
    memory: Memory

    def plan(self, arguments: SearchArguments) -> Action:
        async def run() -> Outcome:
            matches = ranked(self.memory.notes(lambda _: None), arguments.query, _MAX_RESULTS)
            return Outcome("\n".join(entry_of(note) for _, note in matches) or "No note matches.")

        return Action(arguments.query, Effects(subject=arguments.query), run)


class SkillArguments(Arguments):
    """The arguments of `skill`."""

    name: str = Field(min_length=1)


class UseSkill(Frozen, Tool[SkillArguments]):
    """The tool that loads a skill's instructions into the conversation."""

    name = "skill"
    description = "Load a listed skill's instructions. Do so before a task that it describes."
    concurrent = True
    arguments = SkillArguments
    skills: Mapping[str, Skill]

    def plan(self, arguments: SkillArguments) -> Action:
        async def run() -> Outcome:
            skill = self.skills.get(arguments.name)
            if skill is None:
                raise ToolError(f"There is no such skill. There are: {', '.join(self.skills)}.")
            lines = [
                tags.tagged("skill", skill.body, name=skill.name),
                f"Its paths are relative to {skill.folder}",
            ]
            if files := skill.files():
                lines.append(f"Its files: {files}")
            return Outcome("\n".join(lines))

        return Action(arguments.name, Effects(subject=arguments.name), run)
