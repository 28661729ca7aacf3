"""What a run changed in the files: tracking it, making a patch of it, and undoing it."""
