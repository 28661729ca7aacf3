"""Runs commands: in a Bubblewrap or Docker sandbox, or on the host when the mode allows it."""
