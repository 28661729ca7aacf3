"""`synapse agent`: lists and shows agent profiles."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from synapse.cli import output
from synapse.cli.common import JsonFlag, new_app
from synapse.core.text import one_line

if TYPE_CHECKING:
    from synapse.delegation.registry import ProfileRegistry

app = new_app("List or read the agent profiles, for --agent and delegate.")


@app.command("list")
def list_profiles(as_json: JsonFlag = False) -> None:
    """List the profiles that can be used here."""
    profiles = _load_registry().all()
    rows = [
        [profile.name, profile.scope, one_line(profile.description, 110)] for profile in profiles
    ]
    output.show([profile.to_json() for profile in profiles], as_json, output.table_text(rows))


@app.command()
def show(name: Annotated[str, Argument(metavar="NAME")], as_json: JsonFlag = False) -> None:
    """Print a profile's settings and its prompt."""
    profile = _load_registry().get(name)
    document = profile.to_json()
    fields = output.fields_text({**document, "prompt": None})
    output.show(document, as_json, f"{fields}\n\n{profile.prompt}".rstrip())


def _load_registry() -> "ProfileRegistry":
    from synapse.config.process_env import ProcessEnv
    from synapse.delegation.registry import ProfileRegistry
    from synapse.plugins.active import active_plugins
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    root = find_root(env.cwd)
    plugin_folders = [plugin.folder for plugin in active_plugins(env, root, output.warn)]
    return ProfileRegistry(env, root, plugin_folders, output.warn)
