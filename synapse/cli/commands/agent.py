"""`synapse agent`."""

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
    profiles = _registry().all()
    rows = [[each.name, each.scope, one_line(each.description, 110)] for each in profiles]
    output.show([each.to_json() for each in profiles], as_json, output.table_text(rows))


@app.command()
def show(name: Annotated[str, Argument(metavar="NAME")], as_json: JsonFlag = False) -> None:
    """Print a profile's settings and its prompt."""
    document = (profile := _registry().get(name)).to_json()
    fields = output.fields_text({**document, "prompt": None})
    output.show(document, as_json, f"{fields}\n\n{profile.prompt}".rstrip())


def _registry() -> "ProfileRegistry":
    from synapse.config.process_env import ProcessEnv
    from synapse.delegation.registry import ProfileRegistry
    from synapse.plugins.active import active
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    root = find_root(env.cwd)
    folders = [plugin.folder for plugin in active(env, root, output.warn)]
    return ProfileRegistry(env, root, folders, output.warn)
