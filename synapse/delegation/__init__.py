"""Profiles, the tool that starts sub-agents, and what keeps those honest with each other."""
