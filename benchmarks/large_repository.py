"""A clean repository of 50,000 files, against an empty one."""

import random
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, interleaved, milliseconds, row
from harness import call, git

FILES = 50_000
NEEDLE = r"needle_\d+"


def fill(repo: Path) -> None:
    """Files of about 2 KB, 20 to a folder. One in a thousand holds the needle."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghiklmoprstu", k=7)) for _ in range(2000)]
    for number in range(FILES):
        path = repo / f"part{number // 1000}" / f"module{number // 20}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [" ".join(chance.choices(words, k=6)) for _ in range(40)]
        path.write_text("\n".join(lines) + f"\nneedle_{number}" * (number % 1000 == 0) + "\n")
    time.sleep(1)  # git reads a file again for as long as it is no older than the index.
    git(repo, "add", "--all")
    git(repo, "-c", "gc.auto=0", "commit", "--quiet", "--message", "Fill")
    git(repo, "gc", "--quiet")


def measure(folder: Path):
    empty, large = Synapse(folder / "empty"), Synapse(folder / "large")
    fill(large.repo)
    runs = interleaved(11, {each: partial(each.echoes, 30) for each in (empty, large)})

    def compared(title: str, pick, most=None):
        small, big = runs[empty].of(pick), runs[large].of(pick)
        return row(title, f"{big:,.1f} ms against {small:,.1f}", big / small, most)

    yield HEAD
    yield compared("First request", lambda run: run.first_request, 1.5)
    yield compared("Median tool turn", lambda run: median(run.turns), 1.5)
    yield compared("The first command, which waits for the checkpoint", lambda run: run.turns[0])
    yield compared("A whole run of 30 commands", lambda run: run.whole)

    def grep() -> float:
        turns = large.play(*(call("grep", pattern=NEEDLE + " ?" * n) for n in range(3))).turns
        assert all(len(found.splitlines()) == FILES // 1000 for found in large.model.results)
        return median(turns)

    direct = partial(large.run, "git", "grep", "--line-number", "--perl-regexp", NEEDLE)
    found = interleaved(11, {"tool": grep, "git": partial(milliseconds, direct)})
    figures = f"{found['tool']:.0f} ms against {found['git']:.0f}"
    yield row("A turn with `grep` against `git grep`", figures, found["tool"] / found["git"], 1.5)
