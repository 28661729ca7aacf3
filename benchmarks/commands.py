"""Management commands, against the least that Python and Typer allow."""

from functools import partial
from pathlib import Path

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, interleaved, milliseconds, row

TYPER = """
import typer

def main(name: str) -> None:
    print(name)

typer.run(main)
"""


def measure(folder: Path):
    synapse = Synapse(folder)
    (folder / "one_command.py").write_text(TYPER)
    del synapse.env["SYNAPSE_BASE_URL"]
    synapse.manage("provider", "set", "local", "--base-url", synapse.model.url, "-m", "scripted")
    for number in range(20):
        synapse.manage("memory", "add", f"Deploy step {number} needs the staging database.")
    commands = {
        "`python -c pass`": (synapse.python, "-c", "pass"),
        "a one-command Typer program": (synapse.python, folder / "one_command.py", "name"),
        "`--version`": (synapse.program, "--version"),
        "`provider list`": (synapse.program, "provider", "list"),
        "`memory search`": (synapse.program, "memory", "search", "staging"),
    }
    trials = {n: partial(milliseconds, partial(synapse.run, *c)) for n, c in commands.items()}
    found = interleaved(41, trials)
    python, typer, version, *others = commands

    yield HEAD
    for name, floor, most in ((version, python, 3), *((name, typer, 1.3) for name in others)):
        figures = f"{found[name]:.0f} ms against {found[floor]:.0f}"
        yield row(f"{name} against {floor}", figures, found[name] / found[floor], most)
