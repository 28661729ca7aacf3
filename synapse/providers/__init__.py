"""Requests to model providers: wire protocols, streaming, retries, fallbacks and prices."""
