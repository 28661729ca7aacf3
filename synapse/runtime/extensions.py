"""The plugins and profiles of a run. One that asks for neither reads and imports none of them."""

import hashlib
import json
import os
from dataclasses import field, replace
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError, needs_extra
from synapse.core.frozen import Frozen
from synapse.delegation.profile import Profile
from synapse.runtime.options import RunOptions
from synapse.session.records import RunRecord
from synapse.session.state import SessionState

if TYPE_CHECKING:
    from synapse.plugins.manifest import Plugin


class Extensions(Frozen):
    profile: Profile = field(default_factory=Profile)
    delegates: tuple[Profile, ...] = ()
    """Those that can be delegated to."""
    reviewer: Profile | None = None
    plugins: "tuple[Plugin, ...]" = ()
    warnings: tuple[str, ...] = ()

    @property
    def subagent_profiles(self) -> list[Profile]:
        return [*self.delegates, *filter(None, [self.reviewer])]

    @property
    def plugin_folders(self) -> list[Path]:
        return [plugin.folder for plugin in self.plugins]

    @property
    def pins(self) -> dict[str, str]:
        return {plugin.label: plugin.sha256 for plugin in self.plugins}

    @property
    def has_hooks(self) -> bool:
        return any(plugin.manifest.hooks for plugin in self.plugins)

    @property
    def has_checks(self) -> bool:
        return any(
            each.checks or each.advisory_checks for each in (self.profile, *self.subagent_profiles)
        )

    @property
    def requirement_hashes(self) -> dict[str, str]:
        return {
            each.name: hashlib.sha256(
                json.dumps([each.checks, list(map(vars, each.gates))]).encode()
            ).hexdigest()
            for each in (self.profile, *self.delegates)
            if each.checks or each.gates
        }

    def refuse_other_demands(self, state: SessionState) -> None:
        """While one prompt is worked on. Naming another agent is the user's own choice."""
        run_record = state.active(RunRecord)[-1]
        is_same_agent = run_record.safeguards.agent in (None, self.profile.name)
        if is_same_agent and (
            changed := run_record.profiles.items() - self.requirement_hashes.items()
        ):
            name, _ = min(changed)
            raise InvalidError(
                "profile_changed",
                f"The checks or gates of the agent {name} have changed since this prompt began.",
                hint="Put it back, or give a new prompt.",
            )

    def refuse_other_pins(self, state: SessionState) -> None:
        runs = state.active(RunRecord)
        if runs and (missing := runs[-1].plugins.items() - self.pins.items()):
            label, _ = min(missing)
            raise InvalidError(
                "plugin_mismatch",
                f"The session ran with the plugin {label}, which is no longer pinned here.",
                hint=f"Start a new session, or return to it: synapse plugin use {label}",
            )


def load(env: ProcessEnv, root: Path, options: RunOptions) -> Extensions:
    found, warnings = Extensions(Profile(tools=(*Profile.tools, *options.tools))), list[str]()
    if os.path.lexists(root / ".synapse" / "plugins.lock"):
        from synapse.plugins.active import active

        found = replace(found, plugins=tuple(active(env, root, warnings.append)))
    if options.browse:
        found = replace(found, profile=options.browse.profile)
    elif options.agent is not None or options.review or found.profile.has_tool("delegate"):
        from synapse.delegation.registry import ProfileRegistry

        registry, profile = (
            ProfileRegistry(env, root, found.plugin_folders, warnings.append),
            found.profile,
        )
        if options.agent is not None:
            profile = registry.get(options.agent)
            profile = replace(profile, tools=(*profile.tools, *options.tools))
        team = registry.all() if profile.has_tool("delegate") else ()
        for name in profile.agents if team else ():
            if not any(fnmatchcase(each.name, name) for each in team):
                warnings.append(
                    f"The agent {profile.name} may delegate to {name}, but there is none."
                )
        found = replace(
            found,
            profile=profile,
            delegates=tuple(each for each in team if profile.may_delegate_to(each.name)),
            reviewer=_reviewer(registry.get("reviewer"), options) if options.review else None,
        )
    _refuse_missing_extras(found.profile, options)
    return replace(found, warnings=tuple(warnings))


def _refuse_missing_extras(profile: Profile, options: RunOptions) -> None:
    if options.browse or "browser_task" in profile.tools:
        from synapse.browser.request import require_browser_extra

        require_browser_extra()
    if "edit_notebook" in profile.tools and find_spec("nbformat") is None:
        raise needs_extra("notebook", "edit_notebook")


def _reviewer(profile: Profile, options: RunOptions) -> Profile:
    """Whatever its file says, it changes nothing, and has no call in which it could pause."""
    models = [options.review_model] if options.review_model else profile.models
    return replace(profile, read_only=True, gates=(), models=models)
