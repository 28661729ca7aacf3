"""Adding, importing and removing servers. Nothing here starts one."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from synapse.config import settings
from synapse.config.keys import Keys
from synapse.config.process_env import ProcessEnv
from synapse.config.settings import McpServer, problem_of, read_json
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.mcp import pins, secrets
from synapse.plugins.active import active, with_their_servers
from synapse.workspace.location import find_root

_NAME = re.compile(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*")
_AT_HOME = re.compile(r"^\$\{(env:HOME|HOME|userHome)\}")
_MAX_NAME = 40
_LISTS = ("mcpServers", "servers")
_FOREIGN_KEYS = {
    "serverUrl": "url",
    "httpUrl": "url",
    "includeTools": "enabled_tools",
    "excludeTools": "disabled_tools",
    "disabledTools": "disabled_tools",
}
_SAME_KEYS = ("command", "args", "env", "cwd", "url", "headers")


def check_name(name: str) -> None:
    """With two underscores in it, a rule for one server could cover another."""
    if len(name) > _MAX_NAME or not _NAME.fullmatch(name):
        hint = f"Use up to {_MAX_NAME} letters and digits, with single - or _ between them."
        raise InvalidError("usage", f"{name!r} cannot be an MCP server's name.", hint=hint)


def fit_name(name: str) -> str:
    words = re.sub("[^A-Za-z0-9]+", "-", name)[:_MAX_NAME].strip("-")
    return name if len(name) <= _MAX_NAME and _NAME.fullmatch(name) else words or "server"


def all_servers(env: ProcessEnv) -> dict[str, McpServer]:
    """The user's, and those of the plugins that apply here."""
    plugins = active(env, find_root(env.cwd), lambda _: None)
    return with_their_servers(settings.load(env.config_file).mcp, plugins)


def find(env: ProcessEnv, name: str) -> McpServer:
    return _among(all_servers(env), name)


def add(env: ProcessEnv, name: str, values: Json) -> McpServer:
    check_name(name)
    try:
        server = McpServer.model_validate(values)
    except ValidationError as error:
        problem = problem_of(error)
        raise InvalidError("usage", f"Cannot add the MCP server {name!r}: {problem}.") from None
    with settings.editing(env.config_file) as config:
        if name in config.mcp:
            hint = f"First: synapse mcp remove {name}"
            raise InvalidError("exists", f"The MCP server {name!r} is already saved.", hint=hint)
        config.mcp |= _without_secrets(env, {name: server})
    return config.mcp[name]


def remove(env: ProcessEnv, name: str) -> None:
    with settings.editing(env.config_file) as config:
        if slots := secrets.slots(name, _among(config.mcp, name)):
            Keys(env).forget(slots, in_keyring=True)
        pins.forget(env, name)
        del config.mcp[name]


def bring_over(env: ProcessEnv, file: Path) -> Json:
    """The servers of another program's JSON. One that cannot be used leaves the others."""
    if (document := read_json(file)) is None:
        raise InvalidError("input", f"Cannot read {file}: No such file or directory.")
    entries = next((document[key] for key in _LISTS if key in document), None)
    if not isinstance(entries, dict):
        raise InvalidError("input", f'{file} has no "mcpServers" object.')
    found, warnings = dict[str, McpServer](), list[str]()
    with settings.editing(env.config_file) as config:
        for given, entry in entries.items():
            try:
                if (name := fit_name(given)) in (*config.mcp, *found):
                    raise ValueError(f"the name {name!r} is taken")
                found[name], ignored = from_foreign(entry, env.cwd)
            except ValueError as error:
                warnings.append(f"The MCP server {given!r} was not imported: {problem_of(error)}.")
                continue
            warnings += [f"The MCP server {given!r}: `{key}` was left out." for key in ignored]
            if used := secrets.variables(found[name]):
                warnings.append(f"Once trusted, {name!r} is given ${', $'.join(used)}.")
        config.mcp |= _without_secrets(env, found)
    return {"imported": list(found), "warnings": warnings}


def from_foreign(entry: object, cwd: Path) -> tuple[McpServer, list[str]]:
    """With the keys that mean nothing here. `autoApprove` is one: a file grants nothing."""
    if not isinstance(entry, dict):
        raise ValueError("it is not a JSON object")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        raise ValueError("it is disabled")
    if "sse" in (entry.get("type"), entry.get("transport")):
        raise ValueError("it uses HTTP+SSE, and Synapse speaks stdio and Streamable HTTP")
    names = dict(zip(_SAME_KEYS, _SAME_KEYS, strict=True)) | _FOREIGN_KEYS
    values = {names[key]: value for key, value in entry.items() if key in names and value}
    server = McpServer.model_validate(values)
    if asked := re.search(r"\$\{(input:|workspaceFolder)[^}]*\}", server.model_dump_json()):
        raise ValueError(f"{asked[0]} is an editor's own; put a path or a ${{VARIABLE}} there")
    if server.command:
        server.command = _AT_HOME.sub("~", server.command)
        server.cwd = str(cwd / os.path.expanduser(_AT_HOME.sub("~", server.cwd or "")))
    known = (*names, "type", "transport", "disabled", "enabled")
    return server, [key for key, value in entry.items() if key not in known and value]


def _without_secrets(env: ProcessEnv, servers: Mapping[str, McpServer]) -> dict[str, McpServer]:
    kept: dict[str, str] = {}

    def cleaned(name: str, server: McpServer) -> McpServer:
        def keep(place: str, _: str, value: str) -> str:
            kept[secrets.slot_of(name, server, place)] = value
            return secrets.STORED

        pins.forget(env, name)  # An earlier server of this name may have been deleted by hand.
        return secrets.hide_secrets(server, keep)

    result = {name: cleaned(name, server) for name, server in servers.items()}
    if kept:
        Keys(env).store(kept)
    return result


def _among(servers: Mapping[str, McpServer], name: str) -> McpServer:
    if name not in servers:
        hint = "See: synapse mcp list"
        raise InvalidError("no_server", f"There is no MCP server {name!r}.", hint=hint)
    return servers[name]
