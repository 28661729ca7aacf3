"""Sub-agents: profiles, the tool that starts one, findings, gates, and claims on files."""
