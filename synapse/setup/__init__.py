"""First use: starter files, a check-up, the settings in effect, and the TypeScript Synapse's."""
