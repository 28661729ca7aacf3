"""1,000,000 audit records and 10,000 sessions. Linear is at most 12x, and no slower 1.2x."""

import json
import shutil
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.agents import Synapse
from benchmarks.lab import HEAD, interleaved, milliseconds, row
from synapse.config.host import Host
from synapse.core.redaction import Redactor
from synapse.store.audit import AuditLog

RECORDS, SESSIONS = 1_000_000, 10_000


def used(folder: Path, records: int, sessions: int) -> Synapse:
    """With copies of one real session, which changed a file, and of its audit records."""
    synapse = Synapse(folder)
    synapse.play(synapse.shell("date > changed.txt"))
    [log] = (synapse.data / "sessions").glob("*.jsonl")
    for number in range(1, sessions):
        log.with_stem(name := f"copy-{number}").write_text(log.read_text().replace(log.stem, name))
        shutil.copytree(
            synapse.data / "checkpoints" / log.stem, synapse.data / "checkpoints" / name
        )
    path = synapse.data / "logs" / "audit.jsonl"
    real = [json.loads(line) for line in path.read_text().splitlines()]
    own = ("version", "timestamp", "session_id", "prev", "hash")
    details = [{key: value for key, value in each.items() if key not in own} for each in real]
    audit = AuditLog(path, log.stem, Redactor(), Host.current().audit_file_bytes)
    for number in range(len(real), records):
        audit.record(**details[number % len(real)])
    return synapse


def measure(folder: Path):
    new, month = used(folder / "new", 0, 1), used(folder / "month", RECORDS // 10, SESSIONS // 10)
    large = used(folder / "large", RECORDS, SESSIONS)
    assert json.loads(large.manage("audit", "verify", "--json"))["records"] == RECORDS

    yield HEAD
    for command in ("audit verify", "session list"):
        trials = {each: partial(each.manage, *command.split(), "--json") for each in (large, month)}
        found = interleaved(3, {each: partial(milliseconds, run) for each, run in trials.items()})
        figures = f"{found[large]:,.0f} ms against {found[month]:,.0f}"
        yield row(f"`{command}`, against a tenth", figures, found[large] / found[month], 12)

    runs = interleaved(15, {each: partial(each.echoes, 30) for each in (large, new)})
    for title, pick in {
        "First request": lambda run: run.first_request,
        "Tool turn, which appends three records": lambda run: median(run.turns),
        "A whole run of 30 commands": lambda run: run.whole,
    }.items():
        big, small = runs[large].of(pick), runs[new].of(pick)
        figures = f"{big:,.1f} ms against {small:,.1f}"
        yield row(f"{title}, against a new data directory", figures, big / small, 1.2)
