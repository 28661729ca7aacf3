"""The Docker backend. An image needs only `sh` and `cat`, and `python3` for network access."""
