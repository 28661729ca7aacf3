"""What the project teaches the agent."""
