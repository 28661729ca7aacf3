"""Connects instructions, memory and skills to a run: three inboxes, and their tools."""

from collections.abc import Sequence
from typing import Any

from synapse.agent.tool import Tool
from synapse.core.events import Emit, Warned
from synapse.core.messages import Message, UserMessage
from synapse.memory import skills
from synapse.memory.instruction_files import InstructionFiles
from synapse.memory.instructions import InstructionsInbox
from synapse.memory.notes_inbox import NotesInbox
from synapse.memory.reader import InstructionReader
from synapse.memory.store import Memory
from synapse.memory.tools import Remember, SearchMemory, UseSkill
from synapse.runtime.bench import Bench


class Teaching:
    def __init__(self, bench: Bench, session_id: str, topic: str, window: int, emit: Emit) -> None:
        """`topic` is the text that notes are chosen for."""

        def warn(message: str) -> None:
            emit(Warned(message))

        site, plugins = bench.site, bench.site.terms.extensions.folders
        library = InstructionReader(site.policy, site.host.data_dir, warn)
        memory = Memory(site.users_own.terms.root, site.host.data_dir)
        sources = InstructionFiles(library, site.host.cwd, plugins)
        found = skills.discover(library, site.host, plugins)
        bench.on_touch = sources.touch
        notes = NotesInbox(memory, topic, window, warn)
        listed = [skill for skill in found.values() if site.policy.may_use("skill", skill.name)]
        self.inboxes = (
            InstructionsInbox(sources, window, warn),
            notes,
            skills.SkillsInbox(listed, window, warn),
        )
        remember = Remember(
            memory,
            session_id,
            site.outputs.redact,
            bench.workshop.make_settings_folder,
            notes.knows,
        )
        self.tools: list[Tool[Any]] = [remember, SearchMemory(memory), UseSkill(found)]
        self.can_work = {
            Remember.name: not (site.terms.read_only or site.terms.dry_run),
            SearchMemory.name: notes.overflows,
            UseSkill.name: bool(listed),
        }

    def recall(self, messages: Sequence[Message]) -> None:
        """Take up what a resumed conversation was told, so that only changes are sent."""
        seen = "\n".join(message.text for message in messages if isinstance(message, UserMessage))
        for inbox in self.inboxes:
            inbox.recall(seen)
