"""The user's configuration, and the environment that Synapse runs in."""
