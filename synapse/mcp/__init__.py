"""The MCP client: configuring, trusting and starting servers, and calling their tools.

Only `link` and `transport` import the MCP SDK, which is slow to load.
"""
