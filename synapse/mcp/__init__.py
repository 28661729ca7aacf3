"""Tools from MCP servers. Only `link` and `transport` import the SDK, which is slow to load."""
