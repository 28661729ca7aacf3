"""1,000,000 audit records and 10,000 sessions."""

import itertools
import json
import shutil
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, growth, interleaved, milliseconds, row
from synapse.config.process_env import ProcessEnv
from synapse.store.audit import GENESIS, digest_of

RECORDS, SESSIONS = 1_000_000, 10_000
KEPT_CHECKPOINTS = 256
ROTATED_AT = ProcessEnv.current().audit_file_bytes


def used(folder: Path, records: int, sessions: int) -> Synapse:
    """With copies of one real session, which changed a file, and of its audit records."""
    synapse = Synapse(folder)
    synapse.play(synapse.shell("date > changed.txt"))
    [log] = (synapse.data / "sessions").glob("*.jsonl")
    for name in (f"copy-{number}" for number in range(1, sessions)):
        log.with_stem(name).write_text(log.read_text().replace(log.stem, name))
    checkpoints = synapse.data / "checkpoints"
    for number in range(1, min(sessions, KEPT_CHECKPOINTS)):
        shutil.copytree(checkpoints / log.stem, checkpoints / f"copy-{number}")
    lengthen(synapse.data / "logs" / "audit.jsonl", records)
    return synapse


def lengthen(path: Path, count: int) -> None:
    """Repeat its records in one chain, rotated as Synapse would have."""
    real = [json.loads(line) for line in path.read_text().splitlines()]
    lines, size, previous, rotations = [], 0, GENESIS, itertools.count(1)
    for record in itertools.islice(itertools.cycle(real), count or len(real)):
        if size >= ROTATED_AT:
            path.with_suffix(f".{next(rotations):06}.jsonl").write_text("".join(lines))
            lines, size = [], 0
        record["prev"] = previous
        record["hash"] = previous = digest_of(record)
        lines.append(json.dumps(record) + "\n")
        size += len(lines[-1])
    path.write_text("".join(lines))


def measure(folder: Path):
    new, month = used(folder / "new", 0, 1), used(folder / "month", RECORDS // 10, SESSIONS // 10)
    large = used(folder / "large", RECORDS, SESSIONS)
    assert json.loads(large.manage("audit", "verify", "--json"))["records"] == RECORDS

    yield HEAD
    for command, unit, rounds in (("audit verify", "record", 3), ("session list", "session", 15)):
        words = (*command.split(), "--json")
        trials = {
            each: partial(milliseconds, partial(each.manage, *words))
            for each in (new, month, large)
        }
        times = list(interleaved(rounds, trials).values())
        yield growth(f"`{command}`, against a tenth: time for a {unit}", times, 10)

    runs = interleaved(15, {each: partial(each.echoes, 30) for each in (large, new)})
    for title, pick in {
        "First request": lambda run: run.first_request,
        "Median tool turn, which appends three records": lambda run: median(run.turns),
        "A whole run of 30 commands": lambda run: run.whole,
    }.items():
        big, small = runs[large].of(pick), runs[new].of(pick)
        figures = f"{big:,.1f} ms against {small:,.1f}"
        yield row(f"{title}, against a new data directory", figures, big / small, 1.2)
