"""`config import`: brings a TypeScript Synapse home over. What is already set here stays."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from synapse.config import legacy_home, saved
from synapse.config import settings as config
from synapse.config.keys import Keys
from synapse.config.presets import all_presets, canonical
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import split_fallback
from synapse.config.settings import (
    Settings,
    problem_of,
    read_json,
    unreadable,
)
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.core.modes import Mode
from synapse.mcp.saved import fit_name, from_foreign
from synapse.mcp.secrets import hide_secrets
from synapse.policy.network import HostRule
from synapse.setup.legacy_rules import translate


class _File(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel)


class _Main(_File):
    provider: str | None = None
    protocol: str | None = None
    auth: str | None = None
    api_key_env: str | None = None
    model: str | None = None
    base_url: str | None = None
    fallback_models: list[str] | None = None
    permission_mode: str | None = None


class _Permissions(_File):
    denied_tools: list[str] | None = None
    ask_for_tools: list[str] | None = None
    allowed_tools: list[str] | None = None


class _Network(_File):
    allowed_domains: list[str] | None = None


class _Mcp(_File):
    mcp_servers: dict[str, Json] | None = None


F = TypeVar("F", bound=_File)


def bring_over(env: ProcessEnv, folder: Path, *, dry_run: bool) -> Json:
    """Import the files in `folder`, all or nothing. They are left as they are."""
    if not legacy_home.files_in(folder):
        raise InvalidError(
            "usage",
            f"{folder} holds none of {', '.join(legacy_home.FILES)}.",
            hint="Name the old home: synapse config import DIR",
        )
    path = env.config_file
    with nullcontext(config.load(path)) if dry_run else config.editing(path) as settings:
        work = _Import(env, folder, settings)
        main, permissions, network, mcp = legacy_home.FILES
        work.file(main, _Main, work.provider, work.mode)
        work.file(permissions, _Permissions, work.rules)
        work.file(network, _Network, work.hosts)
        work.file(mcp, _Mcp, work.servers)
        settings.imported |= folder.resolve() == env.data_dir
    return {
        "source": str(folder),
        "dry_run": dry_run,
        "imported": work.done,
        "warnings": work.notes,
    }


@dataclass
class _Import:
    env: ProcessEnv
    folder: Path
    settings: Settings
    done: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def file(self, name: str, form: type[F], *steps: Callable[[F], None]) -> None:
        try:
            old = form.model_validate(read_json(self.folder / name) or {})
        except ValidationError as error:
            raise unreadable(self.folder / name, problem_of(error)) from None
        if old.model_extra:
            self.notes.append(f"{name}: not imported: {', '.join(old.model_extra)}.")
        for step in steps:
            step(old)

    def provider(self, old: _Main) -> None:
        fields = {k: v for k, v in old if v and k in _Main.model_fields and k != "permission_mode"}
        if not fields:
            return
        name, settings = canonical(fields.pop("provider", "imported").lower()), self.settings
        if name in settings.providers:
            self.notes.append(f"The provider {name!r} is already saved, and was left as it is.")
            return
        preset, active = all_presets().get(name), settings.provider
        # At another address it spoke Chat Completions, which gateways still mostly do.
        if (
            preset
            and preset.protocol == "responses"
            and old.base_url not in (None, preset.base_url)
        ):
            fields.setdefault("protocol", "openai")
        fields["fallback_models"] = [
            model if split_fallback(model, name, settings)[1] == model else f"{name}:{model}"
            for model in old.fallback_models or ()
        ]
        try:
            self.notes += saved.apply(
                self.env, settings, Keys(self.env), name, saved.Changes(fields)
            )
            settings.provider = active or name
            self._did("provider", name)
        except InvalidError as error:
            settings.providers.pop(name, None)
            settings.provider = active
            self.notes.append(
                f"The provider was not imported: {error.message} Use: synapse provider set"
            )

    def mode(self, old: _Main) -> None:
        permissions = self.settings.permissions
        try:
            mode = Mode.parse(old.permission_mode or permissions.mode)
        except InvalidError as error:
            self.notes.append(f"permissionMode was not imported: {error.message}")
            return
        if mode is permissions.mode:
            return
        # A config that names no mode has the default, which its owner may have chosen.
        if self.env.config_file.exists():
            self.notes.append(
                f"The mode stays {permissions.mode}. Use: synapse permissions set {mode}"
            )
        else:
            permissions.mode = mode
            self._did("mode", mode)

    def rules(self, old: _Permissions) -> None:
        lists = {"deny": old.denied_tools, "ask": old.ask_for_tools, "allow": old.allowed_tools}
        for verdict, texts in lists.items():
            for text in texts or ():
                rule, loss = translate(text, restricts=verdict != "allow")
                if loss:
                    self.notes.append(f"The {verdict} rule {text!r} {loss}.")
                if rule:
                    self._add(verdict, rule, getattr(self.settings.permissions, verdict))
        if asking := [entry["value"] for entry in self.done if entry["kind"] == "ask"]:
            self.notes.append(
                f"auto and full-access never ask, so there these refuse: {', '.join(asking)}. "
                "To drop one: synapse permissions remove RULE"
            )

    def hosts(self, old: _Network) -> None:
        for text in old.allowed_domains or ():
            try:
                self._add("host", str(HostRule.parse(text)), self.settings.network.allow)
            except InvalidError as error:
                self.notes.append(f"An allowed domain was not imported: {error.message}")

    def servers(self, old: _Mcp) -> None:
        for given, entry in (old.mcp_servers or {}).items():
            name = fit_name(given)
            try:
                if name in self.settings.mcp:
                    raise ValueError("it is already saved")
                server, _ = from_foreign(entry, self.env.cwd)
            except ValueError as error:
                self.notes.append(f"The MCP server {name!r} was not imported: {problem_of(error)}.")
                continue
            self.settings.mcp[name] = hide_secrets(server, partial(self._variable_for, name))
            self._did("mcp_server", name)

    def _variable_for(self, name: str, place: str, label: str, _: str) -> str:
        variable = re.sub("[^A-Z0-9]", "_", f"MCP_{name}_{place}".upper())
        where = label or "an argument"
        self.notes.append(
            f"The MCP server {name!r} had a secret in {where}. Export it as {variable}."
        )
        return f"${{{variable}}}"

    def _add(self, kind: str, value: str, entries: list[str]) -> None:
        if value not in entries:
            entries.append(value)
            self._did(kind, value)

    def _did(self, kind: str, value: str) -> None:
        self.done.append({"kind": kind, "value": value})
