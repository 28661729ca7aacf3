"""The name by which a hidden check is known wherever a model could read it."""

import hashlib
import os


def command_hash(command: str) -> str:
    """Return the text that stands for a hidden check in events and logs."""
    return "sha256:" + hashlib.sha256(os.fsencode(command)).hexdigest()
