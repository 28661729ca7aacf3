"""`prompt dump` and `prompt shape`: a run's own set-up, stopped at its first request."""

import json
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict

from synapse.agent.authority import Approver, Authority, PausingApprover
from synapse.agent.conversation import CHARACTERS_PER_TOKEN
from synapse.agent.limits import Budget
from synapse.config import providers
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import Provider
from synapse.config.settings import Settings
from synapse.core import tags
from synapse.core.errors import InvalidError
from synapse.core.events import Emit, Warned
from synapse.core.frozen import Frozen
from synapse.core.messages import Json, Prompt, Reply, UserMessage
from synapse.runtime import private_copy, prompt
from synapse.runtime.backends import choose_backends
from synapse.runtime.bench import Bench
from synapse.runtime.build import assemble
from synapse.runtime.config import resolve_config
from synapse.runtime.context import AgentContext, RunContext
from synapse.runtime.inspection import visiting
from synapse.runtime.models import LiveModels, with_profile_model
from synapse.runtime.options import ReadTask, RunOptions
from synapse.runtime.result import ResultBuilder
from synapse.runtime.servers import server_tools
from synapse.runtime.shells import Shells
from synapse.session.log import SessionLog
from synapse.store.audit import AuditLog

_UNKNOWN_WINDOW = 128_000


class Preview(Frozen):
    prompt: Prompt
    window: int
    warnings: Sequence[str]

    def to_json(self) -> Json:
        return {
            "system": self.prompt.system,
            "tools": list(map(asdict, self.prompt.tools)),
            "messages": [{"role": m.role, "text": m.text} for m in self.prompt.messages],
            "warnings": list(self.warnings),
        }

    def text(self) -> str:
        tools = "\n".join(_compact(asdict(tool)) for tool in self.prompt.tools)
        parts = {"system": self.prompt.system, "tools": tools, "user": self._message}
        return "\n\n".join(f"=== {name} ===\n{text}" for name, text in parts.items())

    def shape(self) -> Json:
        """Tokens are estimated as a run estimates them."""
        rest = len(self._message.encode(errors="replace"))
        parts = [_part("system", "", self.prompt.system)]
        parts += [_part("tool", tool.name, _compact(asdict(tool))) for tool in self.prompt.tools]
        for section in tags.sections(self._message):
            parts.append(_part(section[1], (section[2] or "").strip('"'), section[0]))
            rest -= parts[-1]["bytes"]
        parts.append(_part("headings", "", " " * rest))
        totals = {key: sum(part[key] for part in parts) for key in ("bytes", "tokens")}
        facts = {"context_window": self.window, "warnings": list(self.warnings)}
        return {"parts": parts, **totals, **facts}

    @property
    def _message(self) -> str:
        return self.prompt.messages[0].text


class _Asked(Exception):
    """Ends the loop where a request would be sent."""


class _Nobody:
    async def reply(self, prompt: Prompt) -> Reply:
        raise _Asked


async def preview(
    env: ProcessEnv,
    options: RunOptions,
    read_task: ReadTask,
    approver: Approver | None,
) -> Preview:
    ledger, log = ResultBuilder(lambda _: None), SessionLog("preview", None)
    config = resolve_config(env, options)
    for warning in config.extensions.warnings:
        ledger.emit(Warned(warning))
    chain = _chain(env, config.settings, with_profile_model(options, config), ledger.emit)
    window = chain[0].quirks.context_window if chain else _UNKNOWN_WINDOW
    approver = PausingApprover() if options.pause else approver
    async with visiting(env, options) as workspace, AsyncExitStack() as stack:
        log.redact = env.redactor(
            providers.secrets_of(chain), drop=str(private_copy.prefix_in(workspace.folder))
        )
        workspace = await private_copy.copied(workspace) if options.dry_run else workspace
        workshop = Shells(workspace, await choose_backends(workspace, [], ledger.emit, stack))
        audit = AuditLog(workspace.folder / "audit", log.id, log.redact, env.audit_file_bytes)
        git = await prompt.git_state(workspace, is_new=True)
        situation = prompt.environment(workspace, options, chain, bool(approver), git)
        task = await read_task(ledger.emit)
        request = prompt.request(task, workspace.outputs, window)
        message = UserMessage(f"{situation}\n\n{request.text}", request.images)
        foreign = await server_tools(workshop, audit.record, ledger.emit, stack, start=False)
        routes = LiveModels(env, config, chain, ledger, None, options)
        seat = AgentContext(
            commons=RunContext(
                workshop, foreign, options, None, routes, log, audit, can_resume=True
            ),
            bench=Bench(workshop),
            model=_Nobody(),
            window=window,
            task=message,
            topic=task.prompt,
            authority=Authority(
                workspace.policy, approver, workspace.env.cwd, ledger.emit, log.redact
            ),
            budgets=[Budget(config.limits, ledger)],
            log=log,
            ledger=ledger,
            opening=None,
        )
        agent = assemble(seat)
        with suppress(_Asked):
            await agent.run(message)
    return Preview(agent.conversation.prompt, window, ledger.result.warnings)


def _chain(env: ProcessEnv, settings: Settings, options: RunOptions, emit: Emit) -> list[Provider]:
    try:
        return providers.resolve(env, settings, options.provider, options.model)[0]
    except InvalidError as error:
        emit(Warned(f"This names no model, and a run would not start: {error.message}"))
        return []


def _part(kind: str, name: str, text: str) -> Json:
    size = len(text.encode(errors="replace"))
    return {"kind": kind, "name": name, "bytes": size, "tokens": size // CHARACTERS_PER_TOKEN}


def _compact(document: Json) -> str:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))
