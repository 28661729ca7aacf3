"""The Docker backend. It asks only `sh` and `cat` of an image, and `python3` for a network."""
