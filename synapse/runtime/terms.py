"""The terms of a run: its flags, then the project's file, then the user's, then the defaults."""

from dataclasses import dataclass
from pathlib import Path

from synapse.config import project, settings
from synapse.config.host import Host
from synapse.core.errors import InvalidError
from synapse.core.modes import Mode
from synapse.policy import paths
from synapse.policy.rules import Rules
from synapse.runtime.options import RunOptions
from synapse.workspace.location import find_root

MAX_TURNS = 100


@dataclass(frozen=True)
class Terms:
    root: Path
    settings: settings.Settings
    project: project.Project
    mode: Mode
    read_only: bool
    rules: Rules
    protect: tuple[str, ...]
    checks: tuple[str, ...]
    max_turns: int
    timeout: float | None


def settle(host: Host, options: RunOptions) -> Terms:
    """Lists add up, so that no source can take away another's safeguard."""
    root = find_root(host.cwd)
    user, own = settings.load(host.config_file), project.load(host, root)
    saved = user.permissions
    return Terms(
        root,
        user,
        own,
        Mode.AUTO if options.read_only else options.mode or saved.mode,
        options.read_only,
        Rules.parse(
            deny=(*options.deny, *own.permissions.deny, *saved.deny),
            ask=saved.ask,
            allow=(*options.allow, *saved.allow),
        ),
        protect=tuple(
            dict.fromkeys((*map(paths.checked, options.protect), *own.permissions.protect))
        ),
        checks=tuple(dict.fromkeys((*options.checks, *own.checks))),
        max_turns=options.max_turns or min(MAX_TURNS, own.limits.max_turns or MAX_TURNS),
        timeout=options.timeout or own.limits.timeout,
    )


def refuse_unfit_workspace(host: Host, terms: Terms) -> None:
    root = terms.root
    if terms.mode is Mode.AUTO and root in (root.parent, host.home):
        raise InvalidError(
            "workspace",
            f"The workspace would be {root}, which leaves a sandbox nothing to protect.",
            hint="Run in the project's own directory, or name it with -C.",
        )
    if root.is_relative_to(host.data_dir):
        raise InvalidError(
            "workspace",
            f"The workspace {root} lies in the data directory, which the agent may not see.",
            hint="Set SYNAPSE_DATA_DIR to another directory.",
        )
