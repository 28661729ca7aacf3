"""The command line: parses arguments, calls the runtime and prints the outcome.

No other package prints or exits. To see how `synapse exec` becomes a run, read in this order:

1. `main.py` picks the command.
2. `commands/exec.py` is that command.
3. `run_flags.py` turns its flags into an `Invocation`.
4. `invocation.py` opens the session and chooses the form of the output.
5. `driver.py` executes a `runtime.run.Run`, connected to the terminal and to signals.
"""
