"""One module for each wire protocol. None of them does I/O."""
