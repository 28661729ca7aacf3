"""`plugin.json`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from synapse.config.fields import Command, RuleText, Seconds
from synapse.config.settings import (
    McpServer,
    Section,
    problem_of,
    read_json,
    unreadable,
)
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen

FILE = "plugin.json"
FOLDER_VARIABLE = "PLUGIN_DIR"


def _matching(pattern: str, meaning: str) -> AfterValidator:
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
    synapse: str = ""
    plugins: dict[Name, str] = {}


class Hook(Section):
    event: Literal["before_tool", "after_tool", "finish"]
    command: Command
    tools: list[RuleText] = ["*"]
    timeout: Seconds = 60


class CommandSpec(Section):
    name: Name
    description: Annotated[str, Field(min_length=1, max_length=1024)]
    command: Command
    input_schema: dict[str, Any] = {"type": "object"}
    timeout: Seconds = 120


class Manifest(Section):
    format: Literal[1] = 1
    name: Name
    version: Version
    description: Annotated[str, Field(max_length=1024)] = ""
    requires: Requirements = Field(default_factory=Requirements)
    hooks: list[Hook] = []
    tools: list[CommandSpec] = []
    mcp_servers: dict[Name, McpServer] = {}


class Plugin(Frozen):
    manifest: Manifest
    folder: Path
    sha256: str

    @property
    def label(self) -> str:
        return f"{self.manifest.name}@{self.manifest.version}"

    def tool_name(self, tool: CommandSpec) -> str:
        return f"plugin__{self.manifest.name}__{tool.name}"

    def servers(self) -> dict[str, McpServer]:
        """As the user would have added them. Each still needs `mcp trust`."""

        def placed(text: str) -> str:
            return text.replace(f"${{{FOLDER_VARIABLE}}}", str(self.folder))

        found = {}
        for name, server in self.manifest.mcp_servers.items():
            env = {"PYTHONDONTWRITEBYTECODE": "1"} | server.env
            launch = server.command and {
                "command": placed(server.command),
                "args": list(map(placed, server.args)),
                "env": {key: placed(value) for key, value in env.items()},
                "cwd": str(self.folder),
            }
            found[f"{self.manifest.name}-{name}"] = server.model_copy(update=launch or {})
        return found


def read(folder: Path) -> Manifest:
    if (document := read_json(folder / FILE)) is None:
        raise InvalidError(
            "no_plugin", f"There is no {folder / FILE}.", hint="Name a plugin's folder."
        )
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        raise unreadable(folder / FILE, problem_of(error)) from None
