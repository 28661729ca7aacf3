"""A session's log: its records, the state that they add up to, and finding sessions."""
