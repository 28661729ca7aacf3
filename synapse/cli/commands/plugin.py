"""`synapse plugin`: installs plugins, and pins them in a project."""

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
    plugins = _project_pins().listing()
    rows = [
        [plugin["name"], plugin["version"], plugin["status"], one_line(plugin["description"], 100)]
        for plugin in plugins
    ]
    output.show(plugins, as_json, output.table_text(rows) or "No plugin is installed.")


@app.command()
def verify(folder: Folder, as_json: JsonFlag = False) -> None:
    """Validate a plugin's folder, and show what it would run. Nothing is run."""
    from synapse.setup import plugin_source

    plugin = plugin_source.verify(folder).plugin
    _show_plugin(plugin, as_json, f"{plugin.label} is valid.")


@app.command()
def install(folder: Folder, as_json: JsonFlag = False) -> None:
    """Store a read-only copy. It applies nowhere until `plugin use`."""
    from synapse.config.process_env import ProcessEnv
    from synapse.setup import plugin_source

    plugin = plugin_source.install(ProcessEnv.current(), folder)
    next_step = f"To use it in a project: synapse plugin use {plugin.label}"
    _show_plugin(plugin, as_json, f"Installed {plugin.label}. {next_step}")


@app.command()
def use(reference: Reference, as_json: JsonFlag = False) -> None:
    """Accept a plugin, and pin it in this project. By default, its newest version."""
    plugin = _project_pins().use(reference)
    _show_plugin(plugin, as_json, f"Pinned {plugin.label} in .synapse/plugins.lock.")


@app.command()
def rollback(
    name: Annotated[str | None, Argument(metavar="NAME")] = None, as_json: JsonFlag = False
) -> None:
    """Undo the last change to this project's pins, or to the pin of NAME."""
    plugin = _project_pins().rollback(name)
    _show_plugin(plugin, as_json, f"Back at {plugin.label}.")


@app.command()
def materialize(path: Annotated[str, Argument(metavar="PATH")], as_json: JsonFlag = False) -> None:
    """Copy one file, such as agents/NAME.md, into the project, where it overrides the plugin's."""
    plugin, target = _project_pins().materialize(path)
    document = {"plugin": plugin.label, "path": str(target)}
    output.show(document, as_json, f"Copied from {plugin.label} to {target}.")


@app.command()
def remove(
    reference: Reference,
    keep: Annotated[bool, Option("--keep", help="Only unpin it here.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Unpin a plugin in this project, and uninstall it."""
    report = _project_pins().remove(reference, keep=keep)
    lines = []
    if report["unpinned"]:
        lines.append(f"Unpinned {report['name']}.")
    lines += [f"Removed {report['name']}@{version}." for version in report["removed"]]
    output.show(report, as_json, "\n".join(lines))


def _show_plugin(plugin: "Plugin", as_json: bool, last_line: str) -> None:
    """Print a plugin's description. A list gets one row an item, with its key on the first."""
    from synapse.setup.plugin_source import describe

    document = describe(plugin)
    rows = []
    for key, value in document.items():
        items = value if isinstance(value, list) else [value]
        for index, item in enumerate(items):
            if item:
                label = key if index == 0 else ""
                rows.append([label, one_line(item, 1000)])
    output.show(document, as_json, f"{output.table_text(rows)}\n{last_line}")


def _project_pins() -> "Pinning":
    from synapse.config.process_env import ProcessEnv
    from synapse.plugins.pinning import Pinning
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    return Pinning(env, find_root(env.cwd))
