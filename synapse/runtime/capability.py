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
    GIT = auto()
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
    HIDDEN = auto()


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
    """The feature's tools. The agent gets those that its profile includes."""
    required_tools: Sequence[Tool[Any]] = ()
    """Tools that the agent gets whatever its profile says."""
    hidden_tools: Collection[str] = ()
    """The names of tools that are of no use in this run, and so are left out of its requests.

    A call to one still reaches the policy, so that the model learns why it is refused.
    """
    offered_with: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Tools that are hidden unless one of some other tools is offered."""
    inboxes: Sequence[Inbox] = ()
    """Functions that are asked before each turn what the model should be told."""
    guards: Sequence[Guard] = ()
    """Checks on each call that the policy has allowed."""
    observers: Sequence[CallObserver] = ()
    """Work that is done before and after calls."""
    finish_conditions: Mapping[Stage, FinishCondition] = field(default_factory=dict)
    """What must pass when the model answers."""
    pinned: Mapping[PinnedSection, PinnedText] = field(default_factory=dict)
    """Text that survives a compaction."""
    role: str = ""
    """Text for the system prompt. It comes before the profile's own."""
    answer_schema: Json | None = None
    """The JSON Schema that the provider is asked to enforce on the answer."""
