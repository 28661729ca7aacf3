"""`synapse provider`."""

from typing import Annotated

from typer import Argument, Option

from synapse.cli.common import JsonFlag, new_app
from synapse.cli.output import show

app = new_app("Save and list model providers.")


@app.command("set")
def set_provider(
    name: Annotated[str, Argument(help="A name of your choice.")],
    base_url: Annotated[str | None, Option(help="Such as https://host.example/v1.")] = None,
    model: Annotated[str | None, Option("-m", "--model", help="The model's id.")] = None,
    protocol: Annotated[str | None, Option(help="openai: Chat Completions.")] = None,
    api_key_env: Annotated[str | None, Option(help="The variable that holds the key.")] = None,
    context_window: Annotated[int | None, Option(help="In tokens.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Save a provider beside the others, and make it the active one."""
    from synapse.config import providers
    from synapse.config.host import Host

    changes = {
        "base_url": base_url,
        "model": model,
        "protocol": protocol,
        "api_key_env": api_key_env,
        "context_window": context_window,
    }
    saved = providers.save(Host.current(), name, changes)
    show(saved, as_json, f"Now using {name} ({saved['model']} at {saved['base_url']}).")


@app.command("list")
def list_providers(as_json: JsonFlag = False) -> None:
    """List the providers. A star marks the one that `exec` would use."""
    from synapse.config import providers
    from synapse.config.host import Host

    found = providers.describe_all(Host.current())
    rows = [
        f"{'*' if row['active'] else ' '} {row['name']}  {row['model']}  {row['base_url']}  "
        f"key: {row['key_source']}"
        for row in found
    ]
    show(found, as_json, "\n".join(rows) or "No providers. Add one: synapse provider set --help")
