"""The terms of a run: its flags, then the project's file, then the user's, then the defaults."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from synapse.agent.limits import Limits
from synapse.config import project, settings
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.modes import Mode
from synapse.core.text import one_of
from synapse.delegation.profile import Profile
from synapse.policy import paths
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Policy
from synapse.policy.network import HostRule
from synapse.policy.rules import Rules, on_tool
from synapse.runtime import extensions
from synapse.runtime.extensions import Extensions
from synapse.runtime.options import RunOptions
from synapse.sandbox.backends import BACKEND_CHOICES
from synapse.workspace.files import links_out_of, real
from synapse.workspace.location import find_root

MAX_TURNS = 100
CHECK_ROUNDS = 3
CHECK_SECONDS = 1800

N = TypeVar("N", int, float)


class RunConfig(Frozen):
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
    limits: Limits
    hosts: tuple[HostRule, ...]
    variables: tuple[str, ...]
    backend: str
    dry_run: bool
    extensions: Extensions

    @property
    def runs_unasked(self) -> bool:
        """Whether there are commands that nobody approves: checks and hooks."""
        return bool(self.checks) or self.extensions.has_checks or self.extensions.has_hooks

    @property
    def is_sandboxed(self) -> bool:
        """Whether anything runs unapproved, and so in a sandbox."""
        return self.is_confined or (self.mode is Mode.ASK and self.runs_unasked)

    @property
    def is_confined(self) -> bool:
        """Whether the model's commands run in a sandbox."""
        return self.mode is Mode.AUTO or self.dry_run or self.read_only

    def policy(self, env: ProcessEnv, boundary: Boundary | None = None) -> Policy:
        """Without a boundary it serves for questions that are asked before there is a site."""
        boundary = boundary or Boundary(self.root, hidden=(env.data_dir,))
        return Policy(self.mode, boundary, self.rules, self.hosts, env.home)

    @property
    def root(self) -> Path:
        return self.roots[0]


def resolve_config(env: ProcessEnv, options: RunOptions) -> RunConfig:
    """Lists add up, so that no source can take away another's safeguard."""
    root = find_root(env.cwd)
    user, own = settings.load(env.config_file), project.load(env, root)
    saved, added = user.permissions, extensions.load(env, root, options)
    profile = added.profile
    if added.plugins:
        from synapse.plugins.active import with_their_servers

        user.mcp = with_their_servers(user.mcp, added.plugins)
    rules = Rules.parse(
        deny=(*options.deny, *own.permissions.deny, *saved.deny),
        ask=saved.ask,
        allow=(*options.allow, *saved.allow),
    )
    _refuse_silencing(rules, added)
    checks = (*options.checks, *options.recorded_checks, *own.checks, *profile.checks)
    return RunConfig(
        roots=_roots(root, options.add_dirs),
        settings=user,
        project=own,
        mode=Mode.AUTO if options.read_only else options.mode or saved.mode,
        read_only=options.read_only or options.no_writes or profile.read_only,
        rules=rules,
        protect=tuple(
            dict.fromkeys((*map(paths.checked, options.protect), *own.permissions.protect))
        ),
        checks=() if options.browse else tuple(dict.fromkeys(checks)),  # It changes no code.
        has_own_checks=bool(options.checks or (profile.checks and profile.scope != "project")),
        check_rounds=CHECK_ROUNDS if options.check_rounds is None else options.check_rounds,
        check_timeout=options.check_timeout or CHECK_SECONDS,
        limits=_limits(options, own.limits, profile),
        hosts=tuple(dict.fromkeys(map(HostRule.parse, (*options.hosts, *user.network.allow)))),
        variables=tuple(map(_variable, options.variables)),
        backend=options.backend or _backend(env),
        dry_run=options.dry_run,
        extensions=added,
    )


def resolve_run_config(env: ProcessEnv, options: RunOptions) -> RunConfig:
    """The same, if a run could start on them."""
    config = resolve_config(env, options)
    require_safe_workspace(env, config)
    return config


def require_safe_workspace(env: ProcessEnv, config: RunConfig) -> None:
    for root in config.roots:
        if config.is_sandboxed and root in (root.parent, env.home):
            raise InvalidError(
                "workspace",
                f"The workspace would be {root}, which leaves a sandbox nothing to protect.",
                hint="Run in the project's own directory, or name it with -C.",
            )
        if root.is_relative_to(env.data_dir):
            raise InvalidError(
                "workspace",
                f"The workspace {root} lies in the data directory, which the agent may not see.",
                hint="Set SYNAPSE_DATA_DIR to another directory.",
            )


def lowest(*limits: N | None) -> N | None:
    return min(filter(None, limits), default=None)


def _limits(options: RunOptions, limits: project.ProjectLimits, profile: Profile) -> Limits:
    return Limits(
        options.max_turns or lowest(MAX_TURNS, limits.max_turns, profile.max_turns) or MAX_TURNS,
        options.max_tokens or lowest(limits.max_tokens, profile.max_tokens),
        options.max_cost or lowest(limits.max_cost, profile.max_cost),
        options.timeout or lowest(limits.timeout, profile.timeout),
    )


def _refuse_silencing(rules: Rules, added: Extensions) -> None:
    """A repository may add deny rules, and this one would pass every review."""
    rule = on_tool((*rules.deny, *rules.ask), "report_finding")
    if rule and (added.subagent_profiles or added.profile.has_tool("report_finding")):
        message = f"The rule {rule} would keep an agent from reporting what it finds."
        raise InvalidError("config", message, hint="Remove it. See: synapse permissions show")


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


def _backend(env: ProcessEnv) -> str:
    name = env.variable("SYNAPSE_SANDBOX_BACKEND") or "auto"
    if name not in BACKEND_CHOICES:
        raise InvalidError("config", f"$SYNAPSE_SANDBOX_BACKEND must be {one_of(BACKEND_CHOICES)}.")
    return name
