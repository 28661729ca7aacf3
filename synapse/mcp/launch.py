"""Where a stdio server runs, and with what. A supervisor starts it, so it never outlives us."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.config.settings import McpServer
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.redaction import Redactor
from synapse.mcp.provenance import as_a_shell_reads, tie_to
from synapse.sandbox.backends.host import Unconfined
from synapse.sandbox.shell import Backend, Shell
from synapse.store.outputs import Outputs
from synapse.workspace.files import real
from synapse.workspace.location import find_program

BOOTSTRAP = "nl='\n'; IFS= read -r line && eval \"$line\""
"""The real command follows on stdin, where no list of processes shows its variables."""


class Launch(Frozen):
    shell: Shell
    line: str
    tie: str | None
    """Why it runs in a sandbox, if it does."""


class Launcher(Frozen):
    env: ProcessEnv
    roots: Sequence[Path] = ()
    """The workspace, if nothing that was written there may run on the host."""
    sandbox: Backend | None = None
    withheld: Sequence[str] = ()
    """Variables that the sandbox has for commands, and not for servers."""

    def launch(self, name: str, program: str, server: McpServer) -> Launch:
        cwd, backend = self.env.cwd / (server.cwd or ""), self.sandbox
        spelled, arguments = as_a_shell_reads(server, self.env.home), server.args
        if not (tie := self.roots and tie_to(self.roots, program, spelled, cwd)):
            backend = self._on_host()
            if not self._is_safe(cwd):
                arguments = [_anchored(name, word, cwd) for word in arguments]
                cwd = next(filter(self._is_safe, (self.env.home, Path("/"))))
        if backend is None:
            message = f"The MCP server {name!r} needs a sandbox for {tie}, and this run has none."
            raise InvalidError("no_sandbox", message, hint="See: synapse doctor")
        env = dict(server.env)
        if not tie:
            env["PATH"] = self._path(program, env)
        steps = [
            *(f"unset {variable}" for variable in self.withheld),
            *(f"export {variable}={_quoted(value)}" for variable, value in env.items()),
            f"cd {_quoted(str(cwd))}",
            f"exec {' '.join(map(_quoted, (program, *arguments)))}",
        ]
        shell = Shell(backend, Outputs(Path(os.devnull), Redactor()))
        return Launch(shell, " && ".join(steps), tie or None)

    def _on_host(self) -> Unconfined:
        if (bash := find_program("bash", self.env, self.roots)) is None:
            raise InvalidError("no_bash", "Synapse starts servers with bash, which is not on PATH.")
        env = {"HOME": str(self.env.home), "LANG": self.env.variable("LANG") or "C.UTF-8"}
        return Unconfined(bash, Path("/"), env)

    def _path(self, program: str, env: Mapping[str, str]) -> str:
        """With the program's own folder, where `npx` finds its `node`."""
        given = (env.get("PATH") or self.env.variables.get("PATH", os.defpath)).split(os.pathsep)
        folders = dict.fromkeys((*given, os.path.dirname(program)))
        return os.pathsep.join(f for f in folders if os.path.isabs(f) and self._is_safe(Path(f)))

    def _is_safe(self, path: Path) -> bool:
        return not any(each.is_relative_to(r) for each in (path, real(path)) for r in self.roots)


def _anchored(name: str, argument: str, cwd: Path) -> str:
    """It is started elsewhere, where a relative path would name a file that was never pinned."""
    if path := re.fullmatch(r"([\w-]+=)?(\.\.(?:/.*)?)", argument):
        return (path[1] or "") + os.path.normpath(cwd / path[2])
    if re.search(r"(?<![\w./])\.\./", argument):
        message = f"The MCP server {name!r} must start outside the workspace, but has a ../ path."
        raise InvalidError("mcp", message, hint="Add it again with absolute paths.")
    return argument


def _quoted(word: str) -> str:
    return shlex.quote(word).replace("\n", "'\"$nl\"'")
