"""Pure decisions: what may be read, written and run."""
