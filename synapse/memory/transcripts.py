"""Reading past sessions as notes, so that `memory search` can cover them too."""

from collections.abc import Callable, Iterator
from pathlib import Path

from synapse.core.errors import SynapseError
from synapse.memory.notes import Note
from synapse.session.log import read_documents


def notes_from_sessions(folder: Path, warn: Callable[[str], None]) -> Iterator[Note]:
    """Yield each prompt and each reply of the model, from the session logs in `folder`, as a note.

    Tool output is left out, because there is so much that it would bury the rest.
    """
    for path in sorted(folder.glob("*.jsonl")):
        try:
            documents = read_documents(path)
        except (SynapseError, ValueError) as error:
            warn(f"The session {path.stem} was not searched: {error}")
            continue
        for line, record in documents:
            if not isinstance(record, dict):
                continue
            is_reply = record.get("role") == "assistant"
            text = record.get("text" if is_reply else "prompt")
            if isinstance(text, str) and text.strip():
                date = str(record.get("timestamp", ""))[:10] or None
                yield Note("session", path, line, 1, text.strip(), date=date, session=path.stem)
