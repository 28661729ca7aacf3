"""Drives the real `synapse` command against a scripted model on loopback."""

from harness.agent import Agent
from harness.command import CHECKOUT, KEY, Synapse, alive, git, marker, need, tree, wait_until
from harness.dialects import PROTOCOLS, SIGNATURE, chunk
from harness.model import ScriptedModel, call, calls, http, once, reset, say, stream
from harness.terminal import Terminal

__all__ = [
    "CHECKOUT",
    "KEY",
    "PROTOCOLS",
    "SIGNATURE",
    "Agent",
    "ScriptedModel",
    "Synapse",
    "Terminal",
    "alive",
    "call",
    "calls",
    "chunk",
    "git",
    "http",
    "marker",
    "need",
    "once",
    "reset",
    "say",
    "stream",
    "tree",
    "wait_until",
]
