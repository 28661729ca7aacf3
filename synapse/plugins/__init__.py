"""Plugins: folders of profiles, skills, rules and commands, pinned by hash.

Synapse never imports a plugin's code into its own process.
"""
