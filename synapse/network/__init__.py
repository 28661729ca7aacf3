"""The one way out: a gate that applies the network policy, and the sandbox's proxy behind it."""
