"""Setting Synapse up: starter files, diagnostics, plugin validation and importing old settings."""
