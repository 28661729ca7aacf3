"""Where commands run: in Bubblewrap, or on the host when the mode allows it."""
