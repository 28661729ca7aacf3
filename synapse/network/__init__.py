"""Outbound connections: the egress filter, and the sandbox's proxy, which goes through it."""
