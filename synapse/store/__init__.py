"""What Synapse keeps on disk: the audit log, checkpoints and long output."""
