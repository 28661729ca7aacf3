"""What Synapse keeps on disk: the session log, the audit log and long output."""
