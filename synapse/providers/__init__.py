"""Talking to models: wire codecs, failures and retries."""
