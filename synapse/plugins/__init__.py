"""Folders of profiles, skills, rules and commands, pinned by hash. None is ever imported."""
