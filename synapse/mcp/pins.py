"""What the user saw when they trusted a server, and how the server differs from that now."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from synapse.config.process_env import ProcessEnv
from synapse.config.settings import McpServer, Section
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.mcp.provenance import as_a_shell_reads, is_data, pieces
from synapse.store.files import make_private_folder
from synapse.workspace.files import write_file

PIN_VERSION = 1

_LAUNCH = {"command", "args", "env", "cwd", "url", "headers"}
_SMALL_BYTES = 2**20
_MAX_DIFFERENCES = 8
_SHOWN = 120


class PinnedTool(Section):
    name: str
    description: str
    input_schema: Json


class Pin(Section):
    version: int = PIN_VERSION
    launch: Json
    """As the config has it, so without the values of variables."""
    program: str | None
    files: dict[str, str]
    """The SHA-256 of the program, and of each file that its arguments name."""
    protocol: str
    has_resources: bool
    tools: list[PinnedTool]


class Drift(InvalidError):
    def __init__(self, name: str, differences: Sequence[str]) -> None:
        more = len(differences) - _MAX_DIFFERENCES
        shown = "; ".join(
            [*differences[:_MAX_DIFFERENCES], *([f"and {more} more"] if more > 0 else [])]
        )
        super().__init__(
            "mcp_drift",
            f"The MCP server {name!r} has changed since it was trusted: {shown}.",
            hint=f"If that is as it should be: synapse mcp trust {name}",
        )


def load(env: ProcessEnv, name: str) -> Pin | None:
    path = _path(env, name)
    try:
        pin = Pin.model_validate_json(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return None
    except (ValidationError, OSError, UnicodeError):
        pin = None
    if pin is None or pin.version != PIN_VERSION:
        message = f"{path} is damaged, or not a pin of version {PIN_VERSION}."
        raise InvalidError("mcp", message, hint=f"Make it anew: synapse mcp trust {name}")
    return pin


def trusted(env: ProcessEnv, name: str, server: McpServer, *, thorough: bool) -> Pin:
    """The pin, if the config and files match it. Unless `thorough`, large files are not read."""
    if (pin := load(env, name)) is None:
        message = f"The MCP server {name!r} is not trusted."
        raise InvalidError("mcp_untrusted", message, hint=f"Look it over: synapse mcp trust {name}")
    read = [path for path in pin.files if thorough or _is_small(path)]
    found = list(_differences("", pin.launch, launch_of(server)))
    found += _differences("file ", {p: pin.files[p] for p in read}, {p: _hash(p) for p in read})
    if found:
        raise Drift(name, found)
    return pin


def save(env: ProcessEnv, name: str, pin: Pin) -> None:
    make_private_folder((path := _path(env, name)).parent)
    write_file(path.parent.resolve() / path.name, pin.model_dump_json(indent=1).encode(), 0o600)


def forget(env: ProcessEnv, name: str) -> None:
    _path(env, name).unlink(missing_ok=True)


def launch_of(server: McpServer) -> Json:
    return server.model_dump(include=_LAUNCH, exclude_defaults=True)


def program_of(env: ProcessEnv, name: str, server: McpServer) -> str:
    """With its links, since a venv's Python knows itself by the path that it was started by."""
    command, cwd = os.path.expanduser(server.command or ""), env.cwd / (server.cwd or "")
    path = server.env.get("PATH") or env.variables.get("PATH", os.defpath)
    folders = os.pathsep.join(filter(os.path.isabs, path.split(os.pathsep)))
    if found := shutil.which(
        os.path.abspath(cwd / command) if "/" in command else command, path=folders
    ):
        return found
    message = f"The MCP server {name!r} needs {command}, which is not on PATH or not executable."
    has_arguments = " " in command
    hint = "Give its arguments apart from it." if has_arguments else "Install it, or give its path."
    raise InvalidError("mcp", message, hint=hint)


def files_of(env: ProcessEnv, program: str, server: McpServer) -> dict[str, str]:
    return {path: _hash(path) for path in named_files(env, program, server)}


def named_files(env: ProcessEnv, program: str, server: McpServer) -> list[str]:
    """Not the databases and logs, which change as a server works."""
    arguments, cwd = as_a_shell_reads(server, env.home).args, env.cwd / (server.cwd or "")
    words = [piece for argument in arguments for piece in pieces(argument)]
    if "-m" in words[:-1]:
        module = words[words.index("-m") + 1].replace(".", "/")
        words += [f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py"]
    folders = [cwd, *(cwd / word for before, word in pairwise(words) if before == "cd")]
    paths = (
        os.path.abspath(each / word) for each in folders for word in words if not is_data(word)
    )
    return list(filter(os.path.isfile, (program, *paths)))


def tool_differences(before: Sequence[PinnedTool], after: Sequence[PinnedTool]) -> list[str]:
    def by_name(tools: Sequence[PinnedTool]) -> Json:
        return {tool.name: tool.model_dump(exclude={"name"}) for tool in tools}

    return list(_differences("tool ", by_name(before), by_name(after)))


def differences(before: Pin, after: Pin) -> list[str]:
    launch = _differences("", before.launch, after.launch)
    files = _differences("file ", before.files, after.files)
    return [*launch, *files, *tool_differences(before.tools, after.tools)]


def _differences(prefix: str, before: Json, after: Json) -> Iterator[str]:
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if key not in after:
            yield f"{prefix}{key} is gone"
        elif key not in before:
            yield f"{prefix}{key} is new: {_excerpt(new, 0)}"
        elif isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(f"{prefix}{key}.", old, new)
        elif old != new:
            pairs = enumerate(zip_longest(_text(old), _text(new)))
            same = next((at for at, (one, other) in pairs if one != other), 0)
            yield f"{prefix}{key} was {_excerpt(old, same)} and is {_excerpt(new, same)}"


def _excerpt(value: Any, same: int) -> str:
    """From just before where two values part, so that padding cannot hide the change."""
    text = _text(value)
    start = max(0, same - 30) if len(text) > _SHOWN else 0
    end = start + _SHOWN
    return ("…" if start else "") + text[start:end] + ("…" if text[end:] else "")


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _hash(path: str) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return "missing"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_small(path: str) -> bool:
    return not os.path.isfile(path) or os.path.getsize(path) <= _SMALL_BYTES


def _path(env: ProcessEnv, name: str) -> Path:
    return env.data_dir / "mcp" / f"{quote(name, safe='')}.json"
