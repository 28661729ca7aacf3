"""`synapse audit`."""

import re
from typing import Annotated

from typer import BadParameter, Option

from synapse.cli import output
from synapse.cli.common import JsonFlag, new_app
from synapse.core.text import count, inert, one_line

app = new_app("Read the audit log, or check its hash chain.")

_ENVELOPE = ("version", "timestamp", "session_id", "action", "call_id", "prev", "hash")


def _hash(value: str | None) -> str | None:
    # An unset shell variable would otherwise make a test that always passes.
    if value is not None and not re.fullmatch("[0-9a-f]{64}", value.strip().lower()):
        raise BadParameter("It must be 64 hexadecimal digits.")
    return value and value.strip().lower()


@app.command()
def show(
    session: Annotated[
        str | None, Option(metavar="ID", help="Only this session's records.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the records, oldest first."""
    import json

    from synapse.config.process_env import ProcessEnv
    from synapse.core.errors import InvalidError
    from synapse.store.audit_reader import records

    shown = 0
    for shown, record in enumerate(records(ProcessEnv.current().audit_file, session), start=1):
        if as_json:
            text = ("[" if shown == 1 else ",\n") + json.dumps(record)
        else:
            details = {
                k: v for k, v in record.items() if k not in _ENVELOPE and v not in (None, [])
            }
            words = [str(record.get(key)) for key in ("timestamp", "session_id", "action")]
            words += [f"{key}={output.value_text(value)}" for key, value in details.items()]
            text = inert(one_line(" ".join(words), 1000)) + "\n"
        if not output.write(output.STDOUT, text):
            return
    if session is not None and not shown:
        raise InvalidError("usage", f"The audit log has no session {session!r}.")
    if as_json:
        output.write(output.STDOUT, "]\n" if shown else "[]\n")


@app.command()
def verify(
    head: Annotated[
        str | None,
        Option(metavar="HASH", callback=_hash, help="A result's audit_head, which must be in it."),
    ] = None,
    start: Annotated[
        str | None,
        Option(metavar="HASH", callback=_hash, help="The last hash of the files that you removed."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the chain. Exits 1 if it is broken."""
    from dataclasses import asdict

    from synapse.config.process_env import ProcessEnv
    from synapse.store import audit_reader

    found = audit_reader.verify(ProcessEnv.current().audit_file, head, start)
    text = f"The chain holds: {count(found.records, 'record')}, ending in {found.head}."
    output.show(asdict(found), as_json, text if found.records else "The log is empty.")
