"""The vocabulary that every layer shares: messages, events, errors. No I/O."""
