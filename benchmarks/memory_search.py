"""What searching many notes adds to `synapse memory search`. Run it with the venv's Python."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (0, 10_000, 100_000)
QUERIES = ("deploy the staging database", "数据库迁移")
ROUNDS = 41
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


def milliseconds(project: Path, query: str) -> float:
    env = {"PATH": os.environ["PATH"], "SYNAPSE_DATA_DIR": str(project / "data")}
    command = [sys.executable, "-m", "synapse", "memory", "search", query, "--json"]
    start = time.perf_counter()
    subprocess.run(command, cwd=project, env=env, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        projects = [Path(folder, str(size)) for size in SIZES]
        for size, project in zip(SIZES, projects, strict=True):
            (project / ".synapse").mkdir(parents=True)
            (project / ".synapse" / "MEMORY.md").write_text(notes(size))
        for query in QUERIES:
            rounds = [[milliseconds(each, query) for each in projects] for _ in range(ROUNDS)]
            # Each round is compared with itself, since a machine's speed drifts.
            empty = statistics.median(each[0] for each in rounds)
            some, many = (empty + statistics.median(r[n] - r[0] for r in rounds) for n in (1, 2))
            sys.stdout.write(
                f"{query}: no notes {empty:.0f} ms; 10,000 add {some - empty:.0f} ms "
                f"({some / empty:.2f}x); 100,000 add {many - empty:.0f} ms ({many / empty:.2f}x, "
                f"{(many - empty) / (some - empty):.1f}x as much)\n"
            )


if __name__ == "__main__":
    main()
