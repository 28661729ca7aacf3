"""`Capability`: what one feature adds to an agent."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from enum import IntEnum, auto
from typing import Any

from synapse.agent.compaction import PinnedText
from synapse.agent.loop import FinishCondition, Inbox
from synapse.agent.pipeline import CallObserver, Guard
from synapse.agent.tool import Tool
from synapse.core.frozen import Frozen
from synapse.core.messages import Json


class Stage(IntEnum):
    """When a finish condition runs. Conditions of one stage run in the order of the agent's list.

    The cheap ones come first. Nothing that can change a file comes after `CHECKS`.
    """

    REPLAY = auto()
    JOBS = auto()
    ANSWER = auto()
    HOOKS = auto()
    PROTECTED_PATHS = auto()
    CHANGES = auto()
    SCHEMA = auto()
    CHECKS = auto()
    FINDINGS = auto()
    REJECTED_GATES = auto()
    REVIEW = auto()
    GATES = auto()
    STEERING = auto()


class PinnedSection(IntEnum):
    """Where a pinned text comes in the message that restarts a compacted conversation."""

    INSTRUCTIONS = auto()
    NOTES = auto()
    SKILLS = auto()
    FINDINGS = auto()
    TODO = auto()
    JOBS = auto()
    STEERING = auto()


class Capability(Frozen):
    """What one feature adds to an agent. Every field defaults to empty."""

    tools: Sequence[Tool[Any]] = ()
    """The agent gets those that its profile includes."""
    required_tools: Sequence[Tool[Any]] = ()
    """The agent gets these whatever its profile says."""
    unavailable: Collection[str] = ()
    """Tools that cannot work here. They are not offered, but a call is refused with its reason."""
    offered_with: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Tools that are offered only if one of the listed tools is."""
    inboxes: Sequence[Inbox] = ()
    guards: Sequence[Guard] = ()
    observers: Sequence[CallObserver] = ()
    finish: Mapping[Stage, FinishCondition] = field(default_factory=dict)
    pinned: Mapping[PinnedSection, PinnedText] = field(default_factory=dict)
    """Text that survives a compaction."""
    role: str = ""
    """Text for the system prompt. It comes before the profile's own."""
    answer_schema: Json | None = None
    """The JSON Schema that the provider is asked to enforce on the answer."""
