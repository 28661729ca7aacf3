"""What was said in sessions, as notes, for a search that asks for them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from synapse.core.errors import SynapseError
from synapse.memory.notes import Note
from synapse.session.log import read_documents


def said_in(folder: Path, warn: Callable[[str], None]) -> Iterator[Note]:
    """The prompts, and the model's own words. Tool output would drown them."""
    for path in sorted(folder.glob("*.jsonl")):
        try:
            records = [(line, r) for line, r in read_documents(path) if isinstance(r, dict)]
        except (SynapseError, ValueError) as error:
            warn(f"The session {path.stem} was not searched: {error}")
            continue
        for line, record in records:
            is_reply = record.get("role") == "assistant"
            text = record.get("text") if is_reply else record.get("prompt")
            if isinstance(text, str) and text.strip():
                date = str(record.get("timestamp", ""))[:10] or None
                yield Note("session", path, line, 1, text.strip(), "", date, path.stem)
