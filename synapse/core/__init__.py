"""The types that every layer shares, such as messages, events and errors. No I/O."""
