"""One module for each feature that an agent can have.

Each has a function that takes an `AgentContext` and returns a `Capability`.
`runtime/agents.py` lists which agent gets which.
A feature that few runs use is imported inside its function, to keep start-up short.
"""
