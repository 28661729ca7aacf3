"""`synapse mcp`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from synapse.cli import output
from synapse.cli.common import JsonFlag, new_app, positive, repeated
from synapse.cli.help import Command
from synapse.cli.run_flags import with_flags_for_many
from synapse.core.text import count, one_line, spelled_out

app = new_app("Add, trust and call MCP servers, or be one.")

Name = Annotated[str, Argument(metavar="NAME")]


class _EndsWithACommand(Command):
    """From COMMAND on, every word is the server's own. Only a last `--json` is still ours."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = (p for p in self.params if p.param_type_name == "option")
        valued = {flag for p in options if not getattr(p, "is_flag", False) for flag in p.opts}
        at, words = 0, 0
        while at < len(args) and args[at] != "--":
            words += not args[at].startswith("-")
            if words == 2:
                ours = args[-1:] if args[-1] == "--json" else []
                args = [*args[:at], *ours, "--", *args[at : len(args) - len(ours)]]
                break
            at += 2 if args[at] in valued else 1
        return super().parse_args(ctx, args)


def _seconds(meaning: str) -> Any:
    return Option(metavar="SECONDS", callback=positive, help=meaning)


@app.command(cls=_EndsWithACommand)
def add(
    name: Name,
    command: Annotated[list[str] | None, Argument(metavar="[COMMAND [ARG...]]")] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="A Streamable HTTP server, instead.")
    ] = None,
    headers: Annotated[
        list[str] | None, repeated("--header", "K=V", "V may hold ${VARIABLE}.")
    ] = None,
    variables: Annotated[
        list[str] | None, repeated("--env", "K[=V]", "V may hold ${VARIABLE}; K alone is ${K}.")
    ] = None,
    enabled: Annotated[
        list[str] | None, repeated("--enable-tool", "GLOB", "Offer only such tools.")
    ] = None,
    disabled: Annotated[
        list[str] | None, repeated("--disable-tool", "GLOB", "Never offer such tools.")
    ] = None,
    timeout: Annotated[float | None, _seconds("For a call (120).")] = None,
    startup_timeout: Annotated[float | None, _seconds("To start (60).")] = None,
    required: Annotated[
        bool, Option("--required", help="Start it with every run, and fail if that fails.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Save a server. Our own flags go before COMMAND. Nothing starts until `mcp trust`."""
    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import commands, saved

    env = ProcessEnv.current()
    values = {
        "command": command and command[0],
        "args": command and command[1:],
        "cwd": command and str(env.cwd),
        "url": url,
        "headers": dict(map(_header, headers or ())),
        "env": dict(map(_variable, variables or ())),
        "enabled_tools": enabled,
        "disabled_tools": disabled,
        "timeout": timeout,
        "startup_timeout": startup_timeout,
        "required": required,
    }
    server = saved.add(env, name, {key: value for key, value in values.items() if value})
    text = f"Saved {name}. To start it and pin its tools: synapse mcp trust {name}"
    output.show(commands.describe(env, name, server), as_json, text)


@app.command("import")
def import_servers(
    file: Annotated[Path, Argument(metavar="FILE")], as_json: JsonFlag = False
) -> None:
    """Save the servers of an `mcpServers` JSON file, untrusted."""
    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import saved

    done = saved.bring_over(ProcessEnv.current(), file)
    lines = [f"Saved {name}. Next: synapse mcp trust {name}" for name in done["imported"]]
    output.show(done, as_json, "\n".join(lines) or "No server was imported.")


@app.command("list")
def list_servers(as_json: JsonFlag = False) -> None:
    """List the saved servers, and whether each is trusted. None is started."""
    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import commands

    servers = commands.describe_all(ProcessEnv.current())
    rows = [[each["name"], each["status"], one_line(_target(each))] for each in servers]
    output.show(servers, as_json, output.table_text(rows) or "There are no MCP servers.")


@app.command()
def tools(name: Name, as_json: JsonFlag = False) -> None:
    """List a trusted server's tools, as they were pinned."""
    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import commands

    found = commands.list_tools(ProcessEnv.current(), name)
    rows = [[tool["offered_as"], one_line(tool["description"], 100)] for tool in found]
    output.show(found, as_json, output.table_text(rows) or "It has no tools.")


@app.command()
def trust(name: Name, as_json: JsonFlag = False) -> None:
    """Start a server on this machine, then show and pin its command, its files and its tools."""
    import asyncio

    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import commands

    pinned = asyncio.run(commands.trust(ProcessEnv.current(), name))
    facts = {key: pinned.get(key) for key in ("program", "cwd", "env", "headers", "protocol")}
    lines = [_target(pinned), output.fields_text(facts)]
    lines += [f"sha256 {digest}  {path}" for path, digest in pinned["files"].items()]
    for tool in pinned["tools"]:
        schema = json.dumps(tool["input_schema"], ensure_ascii=False)
        lines += ["", tool["offered_as"], *(f"  {row}" for row in tool["description"].splitlines())]
        lines.append(f"  {schema}")
    lines += ["", *(f"Changed: {change}" for change in pinned["changes"])]
    lines.append(
        f"Trusted {name}, with {count(len(pinned['tools']), 'tool')}. "
        f"In auto mode a run also needs: --allow 'mcp__{name}__*'"
    )
    output.show(pinned, as_json, spelled_out("\n".join(lines)))


@app.command()
def untrust(name: Name, as_json: JsonFlag = False) -> None:
    """Drop a server's pin, so that nothing starts it."""
    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import commands

    commands.untrust(ProcessEnv.current(), name)
    output.show({"name": name, "trusted": False}, as_json, f"{name} is no longer trusted.")


@app.command()
def remove(name: Name, as_json: JsonFlag = False) -> None:
    """Remove a server with its pin and its stored secrets."""
    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import saved

    saved.remove(ProcessEnv.current(), name)
    output.show({"removed": name}, as_json, f"Removed {name}.")


@app.command()
def call(
    name: Name,
    tool: Annotated[str, Argument(metavar="TOOL")],
    arguments: Annotated[str, Argument(metavar="JSON", help="The arguments.")] = "{}",
    as_json: JsonFlag = False,
) -> int:
    """Call a trusted server's tool. Exit 1 if it reports an error."""
    import asyncio

    from synapse.config.process_env import ProcessEnv
    from synapse.mcp import commands

    result = asyncio.run(commands.call(ProcessEnv.current(), name, tool, arguments))
    output.show(result, as_json, result["text"])
    return int(result["is_error"])


@app.command()
@with_flags_for_many("a server")
def serve(invocation: Any = None) -> None:
    """Be a stdio MCP server that runs tasks. Callers can only narrow what these flags grant."""
    from synapse.cli.serving import serve_mcp

    serve_mcp(invocation)


def _target(server: dict[str, Any]) -> str:
    return str(server.get("url") or shlex.join([server["command"], *server.get("args", ())]))


def _variable(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    return name, value if equals else f"${{{name}}}"


def _header(pair: str) -> tuple[str, str]:
    import re

    from synapse.core.errors import InvalidError

    if match := re.fullmatch(r"([^=:]+)[=:]\s*(.*)", pair, re.DOTALL):
        return match[1].strip(), match[2]
    raise InvalidError("usage", "--header takes NAME=VALUE.")
