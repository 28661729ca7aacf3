"""`synapse plugin`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from synapse.cli import output
from synapse.cli.common import JsonFlag, new_app
from synapse.core.text import one_line

if TYPE_CHECKING:
    from synapse.plugins.manifest import Plugin
    from synapse.plugins.pinning import Pinning

app = new_app("Install plugins, and pin them in a project.")

Folder = Annotated[Path, Argument(metavar="DIR")]
Reference = Annotated[str, Argument(metavar="NAME[@VERSION]")]


@app.command("list")
def list_plugins(as_json: JsonFlag = False) -> None:
    """List what is installed, and what this project pins."""
    found = _pinning().listing()
    rows = [[r["name"], r["version"], r["status"], one_line(r["description"], 100)] for r in found]
    output.show(found, as_json, output.table_text(rows) or "No plugin is installed.")


@app.command()
def verify(folder: Folder, as_json: JsonFlag = False) -> None:
    """Validate a plugin's folder, and show what it would run. Nothing is run."""
    from synapse.setup import plugin_source

    _show(plugin_source.verify(folder).plugin, as_json, "{} is valid.")


@app.command()
def install(folder: Folder, as_json: JsonFlag = False) -> None:
    """Store a read-only copy. It applies nowhere until `plugin use`."""
    from synapse.config.process_env import ProcessEnv
    from synapse.setup import plugin_source

    plugin = plugin_source.install(ProcessEnv.current(), folder)
    _show(plugin, as_json, "Installed {0}. To use it in a project: synapse plugin use {0}")


@app.command()
def use(reference: Reference, as_json: JsonFlag = False) -> None:
    """Accept a plugin, and pin it in this project. By default, its newest version."""
    _show(_pinning().use(reference), as_json, "Pinned {} in .synapse/plugins.lock.")


@app.command()
def rollback(
    name: Annotated[str | None, Argument(metavar="NAME")] = None, as_json: JsonFlag = False
) -> None:
    """Return to the pin before the last change, or before that plugin's."""
    _show(_pinning().rollback(name), as_json, "Back at {}.")


@app.command()
def materialize(path: Annotated[str, Argument(metavar="PATH")], as_json: JsonFlag = False) -> None:
    """Copy one file, such as agents/NAME.md, into the project, where it overrides the plugin's."""
    plugin, target = _pinning().materialize(path)
    document = {"plugin": plugin.label, "path": str(target)}
    output.show(document, as_json, f"Copied from {plugin.label} to {target}.")


@app.command()
def remove(
    reference: Reference,
    keep: Annotated[bool, Option("--keep", help="Only unpin it here.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Unpin a plugin in this project, and uninstall it."""
    done = _pinning().remove(reference, keep=keep)
    lines = [f"Unpinned {done['name']}."] if done["unpinned"] else []
    lines += [f"Removed {done['name']}@{version}." for version in done["removed"]]
    output.show(done, as_json, "\n".join(lines))


def _show(plugin: "Plugin", as_json: bool, closing: str) -> None:
    from synapse.setup.plugin_source import describe

    about = describe(plugin)
    rows = [
        ["" if number else key, one_line(each, 1000)]
        for key, value in about.items()
        for number, each in enumerate(value if isinstance(value, list) else [value])
        if each
    ]
    output.show(about, as_json, f"{output.table_text(rows)}\n{closing.format(plugin.label)}")


def _pinning() -> "Pinning":
    from synapse.config.process_env import ProcessEnv
    from synapse.plugins.pinning import Pinning
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    return Pinning(env, find_root(env.cwd))
