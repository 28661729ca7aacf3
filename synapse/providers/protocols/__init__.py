"""One module for each wire protocol, implementing `wire.Codec`. None of them does I/O."""
