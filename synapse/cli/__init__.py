"""The command line: parse, call the runtime, render. Only this package prints or exits."""
