"""What a team teaches the agent: instructions, notes and skills."""
