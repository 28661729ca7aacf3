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

        workspace, plugins = bench.workspace, bench.workspace.config.extensions.plugin_folders
        reader = InstructionReader(workspace.policy, workspace.env.data_dir, warn)
        memory = Memory(workspace.original_workspace.config.root, workspace.env.data_dir)
        sources = InstructionFiles(reader, workspace.env.cwd, plugins)
        found = skills.discover(reader, workspace.env, plugins)
        bench.on_touch = sources.touch
        notes = NotesInbox(memory, topic, window, warn)
        listed = [
            skill for skill in found.values() if workspace.policy.may_use("skill", skill.name)
        ]
        self.inboxes = (
            InstructionsInbox(sources, window, warn),
            notes,
            skills.SkillsInbox(listed, window, warn),
        )
        remember = Remember(
            memory,
            session_id,
            workspace.outputs.redact,
            bench.workshop.make_settings_folder,
            notes.mark_known,
        )
        self.tools: list[Tool[Any]] = [remember, SearchMemory(memory), UseSkill(found)]
        self.can_work = {
            Remember.name: not (workspace.config.read_only or workspace.config.dry_run),
            SearchMemory.name: notes.overflows,
            UseSkill.name: bool(listed),
        }

    def recall(self, messages: Sequence[Message]) -> None:
        """Take up what a resumed conversation was told, so that only changes are sent."""
        seen = "\n".join(message.text for message in messages if isinstance(message, UserMessage))
        for inbox in self.inboxes:
            inbox.restore(seen)
