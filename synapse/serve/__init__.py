"""Servers through which other programs call Synapse: an MCP server and a WebSocket gateway.

Like the command line, each is a thin client of the runtime.
"""
