"""What a sandbox takes from the job around it: caches, settings, and the paths in its variables.

`config/ecosystems.toml` and the user's own config say what that is. A repository has no say.
"""
