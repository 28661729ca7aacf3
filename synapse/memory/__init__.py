"""What an agent is told besides its task: instruction files, memory notes and skills."""
