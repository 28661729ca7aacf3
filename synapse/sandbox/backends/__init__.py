"""The places where commands can run: Bubblewrap, Docker and the host."""
