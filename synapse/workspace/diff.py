"""Shows a change to a file."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from synapse.core.text import decode
from synapse.policy.boundary import is_secret_name
from synapse.store.checkpoint_store import CheckpointStore, Edit

_LARGEST_COMPARED = 2**20
_MAX_COMPARED_LINES = 2000


def diff(name: str, before: bytes, after: bytes) -> str:
    """A unified diff, for people to read."""
    old, new = _lines(before), _lines(after)
    # difflib is quadratic at worst, so it gets only the part that differs, with its context.
    start, tail = (max(0, length - 3) for length in shared_ends(old, new))
    old, new = old[start : len(old) - tail], new[start : len(new) - tail]
    rows = [f"--- {name}", f"+++ {name}"]
    if min(len(old), len(new)) > _MAX_COMPARED_LINES:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        hunks = list(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes())
    for hunk in hunks:
        i, j = hunk[0][1], hunk[0][3]
        rows.append(f"@@ -{start + i + 1},{hunk[-1][2] - i} +{start + j + 1},{hunk[-1][4] - j} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            rows += [(" " if kind == "equal" else "-") + line for line in old[old_start:old_end]]
            rows += ["+" + line for line in new[new_start:new_end] if kind != "equal"]
    return "\n".join(rows)


def shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items `old` and `new` have in common at their start, and then at their end."""
    head = _shared(old, new)
    return head, _shared(old[head:][::-1], new[head:][::-1])


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _lines(data: bytes) -> list[str]:
    return decode(data).removesuffix("\n").split("\n") if data else []


def diff_of_edit(name: str, edit: Edit, checkpoints: CheckpointStore) -> str:
    if is_secret_name(Path(name).name):
        return "A secret file, which is not shown."
    blobs = [side and side.blob for side in edit.files]
    if any(
        b is not None
        and not (checkpoints.has(b) and checkpoints.path(b).stat().st_size <= _LARGEST_COMPARED)
        for b in blobs
    ):
        return "Too large to show."
    before, after = (checkpoints.path(blob).read_bytes() if blob else b"" for blob in blobs)
    if b"\0" in before or b"\0" in after:
        return f"Binary: {len(before):,} bytes before, {len(after):,} after."
    return (
        diff(name, before, after).split("\n", 2)[-1]
        if decode(before) != decode(after)
        else "No line of text differs."
    )
