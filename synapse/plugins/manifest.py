"""A plugin's manifest, `plugin.json`, which declares its hooks, tools and MCP servers."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from synapse.config.fields import Command, RuleText, Seconds
from synapse.config.settings import (
    McpServer,
    Section,
    describe_error,
    read_json,
    settings_file_error,
)
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen

FILE = "plugin.json"
FOLDER_VARIABLE = "PLUGIN_DIR"
"""The variable through which a plugin's commands and servers find its folder."""


def _matching(pattern: str, meaning: str) -> AfterValidator:
    """Return a validator for `pattern`, whose error message gives `meaning` instead."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"it must be {meaning}")
        return text

    return AfterValidator(check)


Name = Annotated[
    str,
    _matching(
        r"(?=.{1,32}$)[a-z0-9]+(?:[_-][a-z0-9]+)*",
        "up to 32 lowercase letters and digits, with single - or _ between them",
    ),
]
Version = Annotated[str, _matching(r"[0-9][0-9A-Za-z.+-]{0,39}", "a version, such as 1.2.0")]
Digest = Annotated[str, _matching("[0-9a-f]{64}", "a SHA-256")]


class Requirements(Section):
    """Version specifiers for Synapse, and for the other plugins that a plugin needs."""

    synapse: str = ""
    plugins: dict[Name, str] = {}


class Hook(Section):
    """A command that runs before or after a tool call, or when the agent wants to finish."""

    event: Literal["before_tool", "after_tool", "finish"]
    command: Command
    tools: list[RuleText] = ["*"]
    timeout: Seconds = 60


class CommandSpec(Section):
    """A tool that a plugin offers to the model, implemented by a shell command."""

    name: Name
    description: Annotated[str, Field(min_length=1, max_length=1024)]
    command: Command
    input_schema: dict[str, Any] = {"type": "object"}
    timeout: Seconds = 120


class Manifest(Section):
    """The contents of `plugin.json`."""

    format: Literal[1] = 1
    name: Name
    version: Version
    description: Annotated[str, Field(max_length=1024)] = ""
    requires: Requirements = Field(default_factory=Requirements)
    hooks: list[Hook] = []
    tools: list[CommandSpec] = []
    mcp_servers: dict[Name, McpServer] = {}


class Plugin(Frozen):
    """A plugin on disk: its manifest, its folder, and the hash of its files."""

    manifest: Manifest
    folder: Path
    sha256: str

    @property
    def label(self) -> str:
        """The plugin's `name@version`."""
        return f"{self.manifest.name}@{self.manifest.version}"

    def tool_name(self, tool: CommandSpec) -> str:
        """Return the name under which the model is offered `tool`."""
        return f"plugin__{self.manifest.name}__{tool.name}"

    def servers(self) -> dict[str, McpServer]:
        """Return the plugin's MCP servers, configured as if the user had added them.

        Each still needs `mcp trust` before it is used.
        """
        return {
            f"{self.manifest.name}-{name}": self._configure(server)
            for name, server in self.manifest.mcp_servers.items()
        }

    def _configure(self, server: McpServer) -> McpServer:
        """Return a copy of `server` that starts in the plugin's folder, if it is a command."""
        if not server.command:
            return server.model_copy()
        env = {"PYTHONDONTWRITEBYTECODE": "1"} | server.env
        launch = {
            "command": self._expand_folder(server.command),
            "args": [self._expand_folder(argument) for argument in server.args],
            "env": {name: self._expand_folder(value) for name, value in env.items()},
            "cwd": str(self.folder),
        }
        return server.model_copy(update=launch)

    def _expand_folder(self, text: str) -> str:
        return text.replace(f"${{{FOLDER_VARIABLE}}}", str(self.folder))


def read(folder: Path) -> Manifest:
    """Read and validate the manifest of the plugin in `folder`."""
    path = folder / FILE
    document = read_json(path)
    if document is None:
        raise InvalidError("no_plugin", f"There is no {path}.", hint="Name a plugin's folder.")
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        raise settings_file_error(path, describe_error(error)) from None
