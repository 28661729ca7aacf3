"""`synapse session`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from synapse.cli import output
from synapse.cli.common import JsonFlag, ModelFlag, ProviderFlag, new_app, refuse_together
from synapse.core.text import count, one_line

app = new_app("List, read, export, compact, rewind or remove sessions.")

Reference = Annotated[
    str, Argument(metavar="ID", help="An id, a row of the list, or `last` for this workspace's.")
]


@app.command("list")
def list_sessions(as_json: JsonFlag = False) -> None:
    """List the sessions of every workspace, newest first."""
    from synapse.config.process_env import ProcessEnv
    from synapse.session import catalog

    entries = catalog.entries(ProcessEnv.current().sessions_folder)
    listed = [{"number": n, **vars(entry)} for n, entry in enumerate(entries, start=1)]
    rows = [
        [
            str(n),
            e.id,
            e.updated[:16].replace("T", " "),
            e.status,
            one_line(e.workspace),
            one_line(e.title, 60),
        ]
        for n, e in enumerate(entries, start=1)
    ]
    table = output.table_text([["", "id", "updated (UTC)", "status", "workspace", "task"], *rows])
    output.show(listed, as_json, table if rows else "There are no sessions.")


@app.command()
def show(reference: Reference, as_json: JsonFlag = False) -> None:
    """Print a session's prompts, what came of each, and what it waits for."""
    from synapse.config.process_env import ProcessEnv
    from synapse.transcript import outline, transcript

    told = transcript.read(ProcessEnv.current(), reference)
    output.show(outline.document(told), as_json, outline.text(told))


@app.command()
def export(
    reference: Reference,
    form: Annotated[
        Literal["markdown", "md", "json", "html"] | None,
        Option("--format", help="By default the file's ending decides, or else markdown."),
    ] = None,
    file: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write every step, diff, check and denial as Markdown, JSON or one HTML page."""
    from synapse import transcript
    from synapse.config.process_env import ProcessEnv
    from synapse.workspace.destination import Destination
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    ending = file.suffix.lower() if file else ".json" if as_json else ""
    chosen = form or {".html": "html", ".htm": "html", ".json": "json"}.get(ending, "markdown")
    text = transcript.export(env, reference, chosen)
    if file:
        Destination(file.absolute(), [find_root(env.cwd)]).write(text.encode(errors="replace"))
        output.show({"path": str(file), "format": chosen}, as_json, f"Wrote {file}.")
    elif as_json and chosen != "json":
        output.show({"format": chosen, "text": text}, as_json, "")
    else:
        output.write(output.STDOUT, text)


@app.command()
def compact(
    reference: Reference,
    provider: ProviderFlag = None,
    model: ModelFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Have the model sum the conversation up, so that a resume sends less. The log keeps all."""
    import asyncio

    from synapse.config.process_env import ProcessEnv
    from synapse.core.events import Compacted
    from synapse.runtime.options import RunOptions
    from synapse.runtime.standalone import compact_session
    from synapse.session import sessions

    env, events = ProcessEnv.current(), list[Any]()
    with sessions.open_session(env, sessions.find(env, reference)) as session:
        asyncio.run(compact_session(env, session, RunOptions(provider, model), events.append))
    [done] = [event for event in events if isinstance(event, Compacted)]
    facts = {key: value for key, value in done.to_json().items() if key != "type"}
    text = f"Compacted from about {done.tokens_before:,} tokens to {done.tokens_after:,}."
    output.show({"id": session.log.id, **facts, "warnings": _warnings(events)}, as_json, text)


@app.command()
def rewind(
    reference: Reference,
    to: Annotated[
        int | None, Option(metavar="N", min=1, help="To just before prompt N, and not the last.")
    ] = None,
    files: Annotated[bool, Option("--files", help="Only the files.")] = False,
    conversation: Annotated[bool, Option("--conversation", help="Only the conversation.")] = False,
    undo: Annotated[bool, Option("--undo", help="Undo the last rewind or rollback.")] = False,
    skip_changed: Annotated[
        bool, Option("--skip-changed", help="Leave out the files that were changed since.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Put the files and the conversation back as they were before a prompt."""
    import asyncio

    from synapse.checkpoints import rewind
    from synapse.config.process_env import ProcessEnv
    from synapse.session import sessions

    for flag, value in {"--to": to, "--files": files, "--conversation": conversation}.items():
        refuse_together({"--undo": undo, flag: value})
    chosen: dict[Any, bool] = {"files": files, "conversation": conversation}
    sides = tuple(side for side in chosen if chosen[side]) or tuple(chosen)
    env, events = ProcessEnv.current(), list[Any]()
    with sessions.open_session(env, sessions.find(env, reference)) as session:
        state = session.state
        target = (
            rewind.before_last_rewind(state) if undo else rewind.before_prompt(state, to, sides)
        )
        changes = asyncio.run(
            rewind.rewind(env, session, target, events.append, skip_changed=skip_changed)
        )
    what = " and ".join(f"the {side}" for side in target.sides)
    point = f"prompt {target.prompt}" if target.prompt else "the rewind"
    lines = [
        f"Put {what} back to before {point}: {count(len(changes), 'file')} changed.",
        *(f"  {change.kind} {one_line(change.path)}" for change in changes),
    ]
    document = {
        "id": session.log.id,
        "to": target.prompt,
        **{side: side in target.sides for side in chosen},
        "changes": list(map(vars, changes)),
        "warnings": _warnings(events),
    }
    output.show(document, as_json, "\n".join(lines))


@app.command()
def remove(reference: Reference, as_json: JsonFlag = False) -> None:
    """Delete a session with its checkpoints and saved output. The audit log keeps its records."""
    from synapse.config.process_env import ProcessEnv
    from synapse.session import sessions

    name = sessions.remove(ProcessEnv.current(), reference)
    output.show({"removed": name}, as_json, f"Removed the session {name}.")


def _warnings(events: list[Any]) -> list[str]:
    return [event.message for event in events if event.type == "warning"]
