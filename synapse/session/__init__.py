"""Sessions: the log file, its records, the state they add up to, and the list of sessions."""
