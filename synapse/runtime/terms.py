"""The terms of a run: its flags, then the project's file, then the user's, then the defaults."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from synapse.agent.limits import Caps
from synapse.config import project, settings
from synapse.config.host import Host
from synapse.core.errors import InvalidError
from synapse.core.modes import Mode
from synapse.policy import paths
from synapse.policy.network import HostRule
from synapse.policy.rules import Rules
from synapse.runtime.options import RunOptions
from synapse.workspace.files import links_out_of, real
from synapse.workspace.location import find_root

MAX_TURNS = 100
CHECK_ROUNDS = 3
CHECK_SECONDS = 1800


@dataclass(frozen=True)
class Terms:
    roots: tuple[Path, ...]
    """The workspace's root, and then the added directories."""
    settings: settings.Settings
    project: project.Project
    mode: Mode
    read_only: bool
    rules: Rules
    protect: tuple[str, ...]
    checks: tuple[str, ...]
    has_own_checks: bool
    """Whether the user asked for any, and not only a repository or a recording."""
    check_rounds: int
    check_timeout: float
    caps: Caps
    hosts: tuple[HostRule, ...]
    variables: tuple[str, ...]
    backend: str
    dry_run: bool

    @property
    def is_sandboxed(self) -> bool:
        """Whether anything runs unapproved, and so in a sandbox."""
        return self.is_confined or (self.mode is Mode.ASK and bool(self.checks))

    @property
    def is_confined(self) -> bool:
        """Whether the model's commands run in a sandbox."""
        return self.mode is Mode.AUTO or self.dry_run or self.read_only

    @property
    def root(self) -> Path:
        return self.roots[0]


def settle(host: Host, options: RunOptions) -> Terms:
    """Lists add up, so that no source can take away another's safeguard."""
    root = find_root(host.cwd)
    user, own = settings.load(host.config_file), project.load(host, root)
    saved = user.permissions
    return Terms(
        _roots(root, options.add_dirs),
        user,
        own,
        Mode.AUTO if options.read_only else options.mode or saved.mode,
        options.read_only or options.no_writes,
        Rules.parse(
            deny=(*options.deny, *own.permissions.deny, *saved.deny),
            ask=saved.ask,
            allow=(*options.allow, *saved.allow),
        ),
        protect=tuple(
            dict.fromkeys((*map(paths.checked, options.protect), *own.permissions.protect))
        ),
        checks=tuple(dict.fromkeys((*options.checks, *options.recorded_checks, *own.checks))),
        has_own_checks=bool(options.checks),
        check_rounds=CHECK_ROUNDS if options.check_rounds is None else options.check_rounds,
        check_timeout=options.check_timeout or CHECK_SECONDS,
        caps=Caps(
            options.max_turns or min(MAX_TURNS, own.limits.max_turns or MAX_TURNS),
            options.max_tokens or own.limits.max_tokens,
            options.max_cost or own.limits.max_cost,
            options.timeout or own.limits.timeout,
        ),
        hosts=tuple(dict.fromkeys(map(HostRule.parse, (*options.hosts, *user.network.allow)))),
        variables=tuple(map(_variable, options.variables)),
        backend=options.backend or _backend(host),
        dry_run=options.dry_run,
    )


def refuse_unfit_workspace(host: Host, terms: Terms) -> None:
    for root in terms.roots:
        if terms.is_sandboxed and root in (root.parent, host.home):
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


def _roots(root: Path, added: Sequence[str]) -> tuple[Path, ...]:
    folders = set()
    for name in added:
        if not (folder := real(name)).is_dir():
            raise InvalidError("usage", f"Cannot add {name}: it is not a directory.")
        if ".git" in folder.parts or links_out_of(root, Path(name)):
            message = f"Cannot add {name}: it is git's, or the repository chose where it leads."
            raise InvalidError("usage", message, hint="If you mean it, give the real path.")
        folders.add(folder)
    outer = (path for path in folders - {root} if {root, *folders}.isdisjoint(path.parents))
    return (root, *sorted(outer))


def _variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):  # It is not repeated: it may be a secret.
        hint = "Export the variable, and give only its name."
        raise InvalidError("usage", "--env takes the name of a variable.", hint=hint)
    return name


def _backend(host: Host) -> str:
    name = host.variable("SYNAPSE_SANDBOX_BACKEND") or "auto"
    if name not in ("auto", "bubblewrap", "docker"):
        raise InvalidError("config", "$SYNAPSE_SANDBOX_BACKEND must be auto, bubblewrap or docker.")
    return name
