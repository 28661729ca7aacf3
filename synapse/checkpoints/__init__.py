"""A run's changes to the files: tracking them, making a patch of them, and undoing them."""
