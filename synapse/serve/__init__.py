"""Synapse for other programs to call. Each is a thin client of the runtime, as the command is."""
