"""`synapse memory`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from synapse.cli import output
from synapse.cli.common import JsonFlag, new_app, reading
from synapse.core.text import count, one_line

if TYPE_CHECKING:
    from synapse.memory.notes import Note
    from synapse.memory.store import Memory

app = new_app("Add, find, move or prune the notes that every run is given.")

Into = Annotated[Literal["project", "user"], Option("--scope", help="Whose memory.")]
Only = Annotated[
    Literal["project", "user"] | None, Option("--scope", help="Only this one, and not both.")
]
SessionsFlag = Annotated[bool, Option("--include-sessions", help="Sessions too.")]
# A note or a query may start with a hyphen, as `--frozen-lockfile` does.
_FREE_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


@app.command(context_settings=_FREE_TEXT)
def add(
    text: Annotated[str, Argument(metavar="TEXT", help="The note. `-` reads it from stdin.")],
    scope: Into = "project",
    as_json: JsonFlag = False,
) -> None:
    """Add a note to MEMORY.md, unless it is there."""
    from synapse.config.process_env import ProcessEnv
    from synapse.memory.store import MAX_NOTE, refuse_unfit

    if text == "-":
        text = _read(Path(text), 4 * MAX_NOTE).decode("utf-8-sig", "surrogateescape")
    refuse_unfit(text, ProcessEnv.current().redactor())
    note, is_new = _memory().add(text, scope)
    message = f"{'Added' if is_new else 'Already there:'} {note.id} at {note.path}:{note.line}"
    output.show({**note.to_json(), "added": is_new}, as_json, message)


@app.command("list")
def list_notes(scope: Only = None, as_json: JsonFlag = False) -> None:
    """List the notes, with their ids."""
    notes = _memory().notes(output.warn, scope)
    output.show([note.to_json() for note in notes], as_json, _table(notes) or "There are no notes.")


@app.command()
def remove(note_id: Annotated[str, Argument(metavar="ID")], as_json: JsonFlag = False) -> None:
    """Take a note out of its file."""
    note = _memory().remove(note_id)[0]
    output.show({**note.to_json(), "removed": note.id}, as_json, f"Removed: {one_line(note.text)}")


@app.command()
def inspect(as_json: JsonFlag = False) -> None:
    """Show the memory files, their sizes, and whether a run loads all of them."""
    from synapse.memory.notes_inbox import describe

    found = describe(_memory())
    rows = [
        [file["scope"], count(file["notes"], "note"), count(file["bytes"], "byte"), file["path"]]
        for file in found["files"]
    ]
    loads = "all" if found["fits"] else "the most relevant"
    total = f"{count(found['notes'], 'note')}, of which a run loads {loads}."
    output.show(found, as_json, f"{output.table_text(rows)}\n{total}".strip())


@app.command(context_settings=_FREE_TEXT)
def search(
    query: Annotated[str, Argument(metavar="QUERY", help="Plain text.")],
    limit: Annotated[
        int, Option("-n", "--limit", min=1, metavar="LIMIT", help="The most results.")
    ] = 10,
    scope: Only = None,
    include_sessions: SessionsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find notes, the best first."""
    from synapse.memory.search import results

    gc.disable()  # The notes are no garbage, and looking through them again and again is slow.
    memory = _memory()
    notes = memory.notes(output.warn, scope)
    if include_sessions:
        from synapse.memory.transcripts import said_in

        notes += said_in(memory.data_dir / "sessions", output.warn)
    found = results(notes, query, limit)
    lines = [f"{each['path']}:{each['line']}: {one_line(each['text'], 300)}" for each in found]
    output.show(found, as_json, "\n".join(lines) or "No note matches.")


@app.command()
def prune(
    days: Annotated[int, Option("--older-than", metavar="DAYS", min=0, help="Required.")],
    scope: Only = None,
    yes: Annotated[bool, Option("--yes", help="Delete. Without it, only list.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete the old files memory/YYYY-MM-DD.md. MEMORY.md, other files and links stay."""
    files = list(map(str, _memory().prune(days, scope, delete=yes)))
    total = count(len(files), "file")
    summary = f"Deleted {total}." if yes else f"With --yes, {total} would be deleted."
    output.show({"files": files, "deleted": yes}, as_json, "\n".join([*files, summary]))


@app.command()
def export(
    file: Annotated[Path, Argument(metavar="FILE|-")],
    form: Annotated[
        Literal["json", "markdown"] | None,
        Option("--format", help="By default markdown for a FILE that ends in .md, and else json."),
    ] = None,
    scope: Only = None,
    include_sessions: SessionsFlag = False,
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write all memory into one file that `import` reads."""
    from synapse.core.errors import InvalidError
    from synapse.memory import transfer
    from synapse.workspace.destination import Destination

    memory = _memory()
    form = form or ("markdown" if file.suffix.lower() in (".md", ".markdown") else "json")
    files = transfer.gather(memory, scope, sessions=include_sessions)
    text = transfer.render(files, form)
    if str(file) != "-":
        if not force and (file.is_file() or file.is_symlink()):
            raise InvalidError("exists", f"{file} exists.", hint="Add --force to replace it.")
        Destination(file.absolute(), [memory.root]).write(text.encode(errors="replace"), 0o600)
        document = {"path": str(file), "format": form, "files": len(files)}
        output.show(document, as_json, f"Wrote {count(len(files), 'file')} into {file}.")
    elif as_json and form != "json":
        output.show({"format": form, "text": text}, as_json, "")
    else:
        output.write(output.STDOUT, text)


@app.command("import")
def import_notes(
    file: Annotated[Path, Argument(metavar="FILE|-", help="An export, or any Markdown.")],
    scope: Annotated[
        Literal["project", "user"] | None,
        Option(help="Where plain Markdown goes (project). Of an export, take only this scope."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add the notes that are missing here."""
    from synapse.memory import transfer

    files = transfer.read(_read(file, transfer.MAX_IMPORT_BYTES), str(file), scope)
    done = transfer.merge(_memory(), files)
    sessions = f" and {count(done['sessions'], 'session')}" if done["sessions"] else ""
    own = f" ({done['for_the_user']:,} for all your projects)" if done["for_the_user"] else ""
    notes = count(done["imported"], "note")
    text = f"Imported {notes}{own}{sessions}; {done['skipped']:,} were there."
    output.show(done, as_json, text)


def _memory() -> "Memory":
    from synapse.config.process_env import ProcessEnv
    from synapse.memory.store import Memory
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    return Memory(find_root(env.cwd), env.data_dir)


def _read(file: Path, most: int) -> bytes:
    with reading(file) as stream:
        return stream.read(most + 1)


def _table(notes: "list[Note]") -> str:
    rows = [[note.id, note.scope, note.date or "", one_line(note.text, 300)] for note in notes]
    return output.table_text(rows)
