"""`synapse config`: shows the settings in effect, and imports old ones."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from synapse.cli.common import JsonFlag, new_app
from synapse.cli.output import show, table_text, value_text

app = new_app("Show the settings in effect, or import older ones.")


@app.command("show")
def show_settings(as_json: JsonFlag = False) -> None:
    """Show each setting that a run here would have, and where it comes from."""
    from synapse.config.process_env import ProcessEnv
    from synapse.setup import effective

    document = effective.describe(ProcessEnv.current())
    rows = [[row["key"], row["source"], value_text(row["value"])] for row in document["settings"]]
    show(document, as_json, table_text([["SETTING", "FROM", "VALUE"], *rows]))


@app.command("import")
def import_settings(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="The old home. Default: the data directory.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be imported.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Import the TypeScript Synapse's provider, rules, hosts and MCP servers."""
    from synapse.config.process_env import ProcessEnv
    from synapse.setup import legacy

    env = ProcessEnv.current()
    report = legacy.import_home(env, env.cwd / (folder or env.data_dir), dry_run=dry_run)
    verb = "Would import" if dry_run else "Imported"
    lines = [f"{verb} {entry['kind']}: {entry['value']}" for entry in report["imported"]]
    show(report, as_json, "\n".join(lines) or "There is nothing new to import.")
