"""The agent loop, and its three extension points: inboxes, the tool pipeline, finish conditions."""
