"""Where Synapse runs and what the user has configured."""
