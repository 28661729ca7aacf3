"""Memory: the notes that earlier runs and the user have saved."""

from dataclasses import replace

from synapse.memory.notes_inbox import NotesInbox
from synapse.memory.store import Memory
from synapse.memory.tools import Remember, SearchMemory
from synapse.runtime.capability import Capability, PinnedSection
from synapse.runtime.context import AgentContext


def memory(agent: AgentContext) -> Capability:
    """Send the model the relevant notes, and let it search them and save new ones."""
    store, inbox = _open(agent)
    remember = Remember(
        store,
        agent.log.id,
        agent.outputs.redact,
        agent.run.shells.make_settings_folder,
        inbox.mark_known,
    )
    reading = _reading(store, inbox)
    unavailable = list(reading.unavailable)
    if agent.config.read_only or agent.config.dry_run:
        unavailable.append(remember.name)
    return replace(reading, tools=[remember, *reading.tools], unavailable=unavailable)


def read_only_memory(agent: AgentContext) -> Capability:
    """Send the model the relevant notes, and let it search them.

    A sub-agent saves none. What is worth keeping goes into its report.
    """
    return _reading(*_open(agent))


def _open(agent: AgentContext) -> tuple[Memory, NotesInbox]:
    original = agent.workspace.original
    store = Memory(original.config.root, agent.env.data_dir)
    inbox = NotesInbox(store, agent.topic, agent.window, agent.warn)
    inbox.restore(agent.conversation.user_text())
    return store, inbox


def _reading(store: Memory, inbox: NotesInbox) -> Capability:
    search = SearchMemory(store)
    return Capability(
        tools=[search],
        unavailable=() if inbox.overflows else (search.name,),  # Else the model has every note.
        inboxes=[inbox],
        pinned={PinnedSection.NOTES: inbox.pinned_text},
    )
