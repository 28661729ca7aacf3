"""The signs that a valid call means something other than what its tool would take it for."""

MAX_SECONDS = 3600
"""A `timeout` above this is in milliseconds."""
PATCH_START = "*** Begin Patch"
ARGV_START = r'\["|\[\s+"[^"]*",'
"""How a list of words as JSON text begins. The shell's own `[ "$x" ]` does not."""
