"""Adding, importing and removing servers in the user's config. Nothing here starts a server."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from synapse.config import settings
from synapse.config.keys import Keys
from synapse.config.process_env import ProcessEnv
from synapse.config.settings import McpServer, describe_error, read_json
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.mcp import pins, secrets
from synapse.plugins.active import active_plugins, with_plugin_servers
from synapse.workspace.location import find_root

_NAME = re.compile(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*")
_MAX_NAME = 40

# What other programs' config files use.
_SERVER_LIST_KEYS = ("mcpServers", "servers")
_HOME_VARIABLE = re.compile(r"^\$\{(env:HOME|HOME|userHome)\}")
_FIELD_BY_FOREIGN_KEY = {
    "command": "command",
    "args": "args",
    "env": "env",
    "cwd": "cwd",
    "url": "url",
    "headers": "headers",
    "serverUrl": "url",
    "httpUrl": "url",
    "includeTools": "enabled_tools",
    "excludeTools": "disabled_tools",
    "disabledTools": "disabled_tools",
}


def check_name(name: str) -> None:
    """Raise `InvalidError` unless `name` is a valid name for a server.

    With two underscores in a row, a permission rule for one server could match another's tools.
    """
    if not _is_valid_name(name):
        hint = f"Use up to {_MAX_NAME} letters and digits, with single - or _ between them."
        raise InvalidError("usage", f"{name!r} cannot be an MCP server's name.", hint=hint)


def to_valid_name(name: str) -> str:
    """Return `name` if it is a valid name for a server, and otherwise a valid one made from it."""
    if _is_valid_name(name):
        return name
    hyphenated = re.sub("[^A-Za-z0-9]+", "-", name)
    return hyphenated[:_MAX_NAME].strip("-") or "server"


def all_servers(env: ProcessEnv) -> dict[str, McpServer]:
    """Return the user's servers and those of the plugins that are active here, by name."""
    plugins = active_plugins(env, find_root(env.cwd), lambda _: None)
    return with_plugin_servers(settings.load(env.config_file).mcp, plugins)


def find(env: ProcessEnv, name: str) -> McpServer:
    """Return the configuration of the server `name`, or raise `InvalidError`."""
    return _require(all_servers(env), name)


def add(env: ProcessEnv, name: str, values: Json) -> McpServer:
    """Save a new server, and return it as saved, with its secrets moved to the key store."""
    check_name(name)
    try:
        server = McpServer.model_validate(values)
    except ValidationError as error:
        problem = describe_error(error)
        raise InvalidError("usage", f"Cannot add the MCP server {name!r}: {problem}.") from None
    with settings.editing(env.config_file) as config:
        if name in config.mcp:
            hint = f"First: synapse mcp remove {name}"
            raise InvalidError("exists", f"The MCP server {name!r} is already saved.", hint=hint)
        config.mcp |= _prepare_to_save(env, {name: server})
    return config.mcp[name]


def remove(env: ProcessEnv, name: str) -> None:
    """Remove a saved server, with its stored secrets and its pin."""
    with settings.editing(env.config_file) as config:
        server = _require(config.mcp, name)
        if slots := secrets.stored_slots(name, server):
            Keys(env).forget(slots, in_keyring=True)
        pins.delete(env, name)
        del config.mcp[name]


def import_servers(env: ProcessEnv, file: Path) -> Json:
    """Import the servers in another program's JSON file, and return their names and any warnings.

    A server that cannot be used is skipped with a warning.
    """
    entries = _read_entries(file)
    imported: dict[str, McpServer] = {}
    warnings: list[str] = []
    with settings.editing(env.config_file) as config:
        for original, entry in entries.items():
            name = to_valid_name(original)
            try:
                if name in config.mcp or name in imported:
                    raise ValueError(f"the name {name!r} is taken")
                server, ignored_keys = convert_imported_server(entry, env.cwd)
            except ValueError as error:
                problem = describe_error(error)
                warnings.append(f"The MCP server {original!r} was not imported: {problem}.")
                continue
            imported[name] = server
            for key in ignored_keys:
                warnings.append(f"The MCP server {original!r}: `{key}` was left out.")
            if variables := secrets.variables(server):
                warnings.append(f"Once trusted, {name!r} is given ${', $'.join(variables)}.")
        config.mcp |= _prepare_to_save(env, imported)
    return {"imported": list(imported), "warnings": warnings}


def convert_imported_server(entry: object, cwd: Path) -> tuple[McpServer, list[str]]:
    """Convert one server from another program's config, or raise `ValueError`.

    Also return the keys that were ignored. `autoApprove` is one, since a file grants nothing.
    """
    if not isinstance(entry, dict):
        raise ValueError("it is not a JSON object")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        raise ValueError("it is disabled")
    if "sse" in (entry.get("type"), entry.get("transport")):
        raise ValueError("it uses HTTP+SSE, and Synapse speaks stdio and Streamable HTTP")
    values = {
        _FIELD_BY_FOREIGN_KEY[key]: value
        for key, value in entry.items()
        if key in _FIELD_BY_FOREIGN_KEY and value
    }
    server = McpServer.model_validate(values)
    placeholder = re.search(r"\$\{(input:|workspaceFolder)[^}]*\}", server.model_dump_json())
    if placeholder:
        raise ValueError(
            f"{placeholder[0]} is an editor's own; put a path or a ${{VARIABLE}} there"
        )
    if server.command:
        server.command = _HOME_VARIABLE.sub("~", server.command)
        server.cwd = str(cwd / os.path.expanduser(_HOME_VARIABLE.sub("~", server.cwd or "")))
    known_keys = (*_FIELD_BY_FOREIGN_KEY, "type", "transport", "disabled", "enabled")
    ignored_keys = [key for key, value in entry.items() if key not in known_keys and value]
    return server, ignored_keys


def _read_entries(file: Path) -> Json:
    """Return the object in another program's config that has a member for each server."""
    document = read_json(file)
    if document is None:
        raise InvalidError("input", f"Cannot read {file}: No such file or directory.")
    entries = next((document[key] for key in _SERVER_LIST_KEYS if key in document), None)
    if not isinstance(entries, dict):
        raise InvalidError("input", f'{file} has no "mcpServers" object.')
    return entries


def _prepare_to_save(env: ProcessEnv, servers: Mapping[str, McpServer]) -> dict[str, McpServer]:
    """Move the secrets of new servers to the key store, and return the servers without them."""
    secrets_by_slot: dict[str, str] = {}

    def without_secrets(name: str, server: McpServer) -> McpServer:
        def extract(place: str, _label: str, value: str) -> str:
            secrets_by_slot[secrets.slot_of(name, server, place)] = value
            return secrets.STORED

        return secrets.hide_secrets(server, extract)

    prepared = {}
    for name, server in servers.items():
        # An earlier server of this name may have been deleted by hand, leaving its pin behind.
        pins.delete(env, name)
        prepared[name] = without_secrets(name, server)
    if secrets_by_slot:
        Keys(env).store(secrets_by_slot)
    return prepared


def _is_valid_name(name: str) -> bool:
    return len(name) <= _MAX_NAME and bool(_NAME.fullmatch(name))


def _require(servers: Mapping[str, McpServer], name: str) -> McpServer:
    if name not in servers:
        hint = "See: synapse mcp list"
        raise InvalidError("no_server", f"There is no MCP server {name!r}.", hint=hint)
    return servers[name]
