"""The signs that a valid call means something other than what its tool would take it for."""

PATCH_START = "*** Begin Patch"
PATCH_END = "*** End Patch"
ARGV_START = r'\["|\[\s+"[^"]*",'
"""How a list of words as JSON text begins. The shell's own `[ "$x" ]` does not."""
