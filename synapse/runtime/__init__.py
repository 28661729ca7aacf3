"""The only wiring: options in, a finished run out."""
