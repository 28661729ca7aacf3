"""A trusted server: started at its first use, and only while it is what was pinned."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from synapse.config.settings import McpServer
from synapse.core.errors import InvalidError, SynapseError
from synapse.core.redaction import Redactor
from synapse.mcp import pins, secrets
from synapse.mcp.launch import Launcher
from synapse.mcp.pins import Drift, Pin, PinnedTool
from synapse.store.audit import Recorder

if TYPE_CHECKING:
    from synapse.mcp.link import Link


@dataclass
class Server:
    name: str
    config: McpServer
    launcher: Launcher
    warn: Callable[[str], None]
    audit: Recorder
    _link: "Link | None" = None
    _failure: SynapseError | None = None

    def pin(self, *, thorough: bool = False) -> Pin:
        return pins.trusted(self.launcher.env, self.name, self.config, thorough=thorough)

    def is_enabled(self, tool: str) -> bool:
        wanted, unwanted = self.config.enabled_tools or ["*"], self.config.disabled_tools
        is_wanted = any(fnmatchcase(tool, glob) for glob in wanted)
        return is_wanted and not any(fnmatchcase(tool, glob) for glob in unwanted)

    def enabled(self, tools: list[PinnedTool]) -> list[PinnedTool]:
        return [tool for tool in tools if self.is_enabled(tool.name)]

    async def link(self) -> "Link":
        """One that died is started again. One that could not start is not tried twice."""
        if self._failure:
            raise self._failure
        if self._link is None or not self._link.is_alive:
            await self._close_and_warn()
            try:
                pin = await asyncio.to_thread(self.pin, thorough=True)
                config, redact = await self._filled()
                named = pins.named_files(self.launcher.env, pin.program or "", config)
                if moved := [path for path in pin.files if path not in named]:  # By a variable.
                    raise Drift(self.name, [f"it no longer names {path}" for path in moved])
                link = await self._open(pin.program, config, redact)
                if found := pins.tool_differences(*map(self.enabled, (pin.tools, link.tools))):
                    raise Drift(self.name, found)
            except SynapseError as error:
                await self._close_and_warn()
                self.audit("mcp.refused", server=self.name, kind=error.kind, reason=error.message)
                self._failure = error
                raise
        assert self._link is not None
        return self._link

    async def inspect(self) -> Pin:
        """Start it whether it is trusted or not, to see what would be pinned."""
        env, (config, redact) = self.launcher.env, await self._filled()
        program, files = None, {}
        if config.command:
            program = pins.program_of(env, self.name, config)
            files = pins.files_of(env, program, config)
        link = await self._open(program, config, redact)
        return Pin(
            launch=pins.launch_of(self.config),
            program=program,
            files=files,
            protocol=link.protocol,
            has_resources=link.has_resources,
            tools=link.tools,
        )

    async def close(self) -> list[str]:
        link, self._link = self._link, None
        return await asyncio.shield(link.close()) if link else []

    async def leave_the_sandbox(self) -> list[str]:
        """End it if it runs in one. Its next call starts it again."""
        launch = self._link and self._link.launch
        return await self.close() if launch and launch.tie else []

    async def _close_and_warn(self) -> None:
        for refusal in await self.close():
            self.warn(f"The MCP server {self.name!r}: {refusal}.")

    async def _filled(self) -> tuple[McpServer, Redactor]:
        return await asyncio.to_thread(secrets.filled, self.launcher.env, self.name, self.config)

    async def _open(self, program: str | None, config: McpServer, redact: Redactor) -> "Link":
        from synapse.mcp.link import Link

        if config.command and not program:
            raise InvalidError("mcp", f"The pin of the MCP server {self.name!r} has no program.")
        launch = self.launcher.launch(self.name, program, config) if program else None
        where = "sandbox" if launch and launch.tie else "host" if launch else "http"
        self.audit("mcp.started", sync=True, server=self.name, where=where)
        self._link = Link(self.name, config, launch, redact, self.warn)
        await self._link.open()
        return self._link
