"""`synapse provider`."""

from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from synapse.cli.common import JsonFlag, ModelFlag, new_app
from synapse.cli.output import fields_text, show, table_text, warn
from synapse.core.protocols import PROTOCOLS
from synapse.core.text import one_of

app = new_app("Save, choose and test model providers.")

Name = Annotated[str, Argument(metavar="NAME")]
NameOrActive = Annotated[str | None, Argument(metavar="[NAME]", help="Default: the active one.")]
Price = Annotated[float | None, Option(metavar="USD", help="For a million tokens.")]
Tokens = Annotated[int | None, Option(metavar="N", help="In tokens.")]


@app.command("set", context_settings={"allow_extra_args": True})
def set_provider(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME", help="A preset, or a name of your choice.")],
    model: ModelFlag = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="Such as https://host.example/v1.")
    ] = None,
    protocol: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{one_of(PROTOCOLS)}. openai is Chat Completions."),
    ] = None,
    auth: Annotated[
        str | None, Option(metavar="KIND", help="bearer, x-api-key, api-key or x-goog-api-key.")
    ] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="VAR", help="The variable that holds the key.")
    ] = None,
    api_key: Annotated[
        str | None, Option(metavar="KEY", help="Store this key. Other users can see arguments.")
    ] = None,
    api_key_stdin: Annotated[
        bool, Option("--api-key-stdin", help="Store the key that stdin holds.")
    ] = False,
    header: Annotated[
        list[str] | None, Option(metavar="K=V", help="V may hold ${VAR}; K= removes. Repeatable.")
    ] = None,
    fallback_model: Annotated[
        list[str] | None,
        Option(metavar="[PROVIDER:]MODEL", help='Repeatable; replaces the list. "" clears it.'),
    ] = None,
    context_window: Tokens = None,
    max_output_tokens: Tokens = None,
    input_price: Price = None,
    cached_price: Price = None,
    output_price: Price = None,
    as_json: JsonFlag = False,
) -> None:
    """Save a provider beside the others, and make it the active one."""
    from synapse.config import saved
    from synapse.config.process_env import ProcessEnv

    if context.args:  # They are not repeated, since one may be a key.
        raise BadParameter("It takes one NAME. --api-key-stdin reads the key from a pipe.")
    if (api_key_env is not None) + (api_key is not None) + api_key_stdin > 1:
        raise BadParameter("Give only one of --api-key-env, --api-key and --api-key-stdin.")
    key = _read_key() if api_key_stdin else api_key
    if key is not None and not key.strip():
        raise BadParameter("The key is empty.")
    pairs = [text.partition("=") for text in header or []]
    if not all(equals for _, equals, _ in pairs):
        raise BadParameter("It must have the form K=V.", param_hint="--header")
    fields = {
        "model": model,
        "base_url": base_url,
        "protocol": protocol,
        "auth": auth,
        "api_key_env": api_key_env,
        "fallback_models": fallback_model,
        "context_window": context_window,
        "max_output_tokens": max_output_tokens,
        "input_price": input_price,
        "cached_price": cached_price,
        "output_price": output_price,
    }
    headers = {name.strip(): value.strip() for name, _, value in pairs}
    changes = saved.Changes(fields, headers, key and key.strip())
    provider = saved.save(ProcessEnv.current(), name, changes)
    show(provider, as_json, now_using(provider))


@app.command()
def use(name: Name, as_json: JsonFlag = False) -> None:
    """Make a saved provider or a preset the active one."""
    from synapse.config import saved
    from synapse.config.process_env import ProcessEnv

    provider = saved.activate(ProcessEnv.current(), name)
    show(provider, as_json, now_using(provider))


@app.command()
def remove(name: Name, as_json: JsonFlag = False) -> None:
    """Remove a saved provider and its stored key."""
    from synapse.config import saved
    from synapse.config.process_env import ProcessEnv

    show(saved.remove(ProcessEnv.current(), name), as_json, f"Removed {name}.")


@app.command("list")
def list_providers(
    every: Annotated[bool, Option("--all", help="Presets without a key too.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the providers. A star marks the one that `exec` would use."""
    from synapse.config import listing
    from synapse.config.process_env import ProcessEnv

    found = listing.describe_all(ProcessEnv.current(), every_preset=every)
    rows = [
        [
            f"{'*' if row['active'] else ' '} {row['name']}",
            *(row[column] or "-" for column in ("model", "protocol", "base_url")),
            f"key: {row['key_source']}",
        ]
        for row in found
    ]
    show(found, as_json, table_text(rows) or "No providers. Add one with: synapse onboard")


@app.command("show")
def show_provider(name: NameOrActive = None, as_json: JsonFlag = False) -> None:
    """Show a provider's settings, and where its key is."""
    from synapse.config import listing
    from synapse.config.process_env import ProcessEnv

    provider = listing.describe_one(ProcessEnv.current(), name)
    show(provider, as_json, fields_text(provider))


@app.command()
def models(name: NameOrActive = None, as_json: JsonFlag = False) -> None:
    """List the models that the endpoint serves."""
    import asyncio

    from synapse.providers import probe

    served = asyncio.run(probe.models(_ready(name, None, needs_model=False)))
    show(served, as_json, "\n".join(served) or "The endpoint lists no models.")


@app.command("test")
def try_provider(
    name: NameOrActive = None,
    model: ModelFlag = None,
    timeout: Annotated[
        int, Option(metavar="MS", min=1, max=3_600_000, help="How long to wait.")
    ] = 30_000,
    as_json: JsonFlag = False,
) -> None:
    """Make one small request. It tells a bad key from a bad URL from an unknown model."""
    import asyncio

    from synapse.providers import probe

    result = asyncio.run(probe.greet(_ready(name, model), timeout / 1000))
    answered = f"{result['model']} answered in {result['duration_ms']:,} ms"
    show(result, as_json, f"{result['provider']} works: {answered}.")


def now_using(provider: dict[str, Any]) -> str:
    lines = [
        f"{'Now using' if provider['active'] else 'Saved'} {provider['name']} "
        f"({provider['model'] or 'its one model'} at {provider['base_url']}; "
        f"key: {provider['key_source']}).",
        *(f"It falls back to {f['model']} at {f['provider']}." for f in provider["fallbacks"]),
    ]
    return "\n".join(lines)


def _ready(name: str | None, model: str | None, *, needs_model: bool = True) -> Any:
    from synapse.config import providers, settings
    from synapse.config.choice import choose
    from synapse.config.keys import Keys
    from synapse.config.process_env import ProcessEnv

    env = ProcessEnv.current()
    keys = Keys(env)
    choice = choose(env, settings.load(env.config_file), keys, name, model)
    if choice.note:
        warn(choice.note)
    return providers.ready(choice, keys, needs_model=needs_model)


def _read_key() -> str:
    import getpass
    import os

    from synapse.core.text import decode

    if os.isatty(0):
        return getpass.getpass("API key: ")
    with open(0, "rb", closefd=False) as stdin:
        data = stdin.read(2**16)
    if len(data) == 2**16:
        raise BadParameter("stdin holds more than a key.")
    return decode(data)
