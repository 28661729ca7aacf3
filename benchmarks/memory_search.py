"""What many notes add to `memory search`."""

import random
from functools import partial
from pathlib import Path

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, interleaved, milliseconds, row

SIZES = (0, 10_000, 100_000)
QUERIES = ("deploy the staging database", "数据库迁移")
COMMON = ["the", "a", "to", "deploy", "staging", "database", "test", "before", "after", "cache"]
HAN = "数据库迁移测试部署缓存发布之前需要备份"


def notes(count: int) -> str:
    """Of 14 words, half of them common ones. One note in ten is Chinese."""
    chance, lines = random.Random(count), []
    rare = ["".join(chance.choices("abcdefghiklmnoprstu", k=7)) for _ in range(5000)]
    for number in range(count):
        words = [*chance.choices(COMMON, k=7), *chance.choices(rare, k=7)]
        text = " ".join(words) if number % 10 else "".join(chance.choices(HAN, k=30))
        lines.append(f"- {text} <!-- 2026-01-01 session:s{number} -->\n")
    return "".join(lines)


def measure(folder: Path):
    projects = [Synapse(folder / str(size)) for size in SIZES]
    for size, project in zip(SIZES, projects, strict=True):
        (project.repo / ".synapse").mkdir()
        (project.repo / ".synapse" / "MEMORY.md").write_text(notes(size))
    yield HEAD
    for query in QUERIES:
        searches = {each: partial(each.manage, "memory", "search", query) for each in projects}
        trials = {each: partial(milliseconds, search) for each, search in searches.items()}
        empty, some, many = interleaved(21, trials).values()
        figures = f"{some:.0f} ms against {empty:.0f}"
        yield row(f"`{query}`: 10,000 notes against none", figures, some / empty)
        figures = f"{many - empty:.0f} ms against {some - empty:.0f}"
        title = f"`{query}`: what 100,000 add against what 10,000 add"
        yield row(title, figures, (many - empty) / (some - empty), 10)
