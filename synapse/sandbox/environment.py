"""The environment variables that a command gets."""

from collections.abc import Collection, Mapping
from functools import cache

from synapse.config.ecosystems import all_ecosystems
from synapse.core.frozen import Frozen
from synapse.sandbox.job.credentials import holds_credential, names_a_secret

PATH = "/usr/local/bin:/usr/bin:/bin"
"""The search path to use when there is no other."""

_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Python trusts cached bytecode if the source has the same size and second of modification,
    # so a quick one-character fix would be tested as if it had not been made.
    "PYTHONDONTWRITEBYTECODE": "1",
    # Python buffers what it prints to a pipe, and a timeout or a stopped job would lose that.
    "PYTHONUNBUFFERED": "1",
}
_GENERAL_NAMES = ("PATH", "LANG", "LANGUAGE", "TZ", "CI", "USER", "LOGNAME", "SOURCE_DATE_EPOCH")


class ToolVariables(Frozen):
    """The job's variables that `ecosystems.toml` lists."""

    passed: dict[str, str]
    withheld: Collection[str]
    """The names of those that stay outside, because their values hold a credential."""


def for_host(env: Mapping[str, str], provider_secrets: list[str]) -> dict[str, str]:
    """Return the variables for a command on the host: the user's, without the providers' keys."""
    kept = {name: value for name, value in env.items() if value.strip() not in provider_secrets}
    return kept | _UNATTENDED


def for_sandbox(env: Mapping[str, str], home: str) -> dict[str, str]:
    """Return the variables for a sandboxed command, apart from those of `for_tools`.

    Only allowlisted names are passed in, because a secret can have any name.
    """
    kept = {
        name: value
        for name, value in env.items()
        if name in _GENERAL_NAMES or name.startswith("LC_")
    }
    defaults = {"PATH": PATH, "LANG": "C.UTF-8"}
    return defaults | kept | _UNATTENDED | {"HOME": home, "TMPDIR": "/tmp"}


def for_tools(env: Mapping[str, str], secrets: Collection[str]) -> ToolVariables:
    """Return the variables that locate toolchains or shape their results."""
    names, prefixes = _listed_names()
    passed = {}
    withheld = []
    for name, value in env.items():
        has_prefix = name.upper().startswith(prefixes) and not names_a_secret(name)
        if has_prefix or name.upper() in names:
            if holds_credential(value, secrets):
                withheld.append(name)
            else:
                passed[name] = value
    return ToolVariables(passed, sorted(withheld))


@cache
def _listed_names() -> tuple[frozenset[str], tuple[str, ...]]:
    """Return the table's whole names and its starts of names, in upper case."""
    listed: list[str] = []
    for row in all_ecosystems():
        listed += [*row.variables, *row.path_variables, *row.prefixes, *row.locations]
        for kind in row.settings:
            if kind.variable_prefix is not None:
                last_parts = (key.rpartition("/")[2].replace("-", "_") for key in kind.keys)
                listed += [kind.variable_prefix + part for part in last_parts]
    names = frozenset(name.upper() for name in listed)
    return names, tuple(name.removesuffix("*") for name in names if name.endswith("*"))
