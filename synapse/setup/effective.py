"""`config show`: each setting that a run here would have, and where it comes from."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from synapse.config import listing, project, providers
from synapse.config.choice import KEY_VARIABLE, Choice, choose
from synapse.config.keys import Keys
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.messages import Json
from synapse.providers.retry import VARIABLES, RetryPolicy
from synapse.runtime.config import RunConfig, resolve_config
from synapse.runtime.options import RunOptions

Row = tuple[str, Any, str]

_DEFAULT = "default"


def describe(env: ProcessEnv) -> Json:
    config, warnings = resolve_config(env, RunOptions()), []
    rows: list[Row] = [
        ("data_dir", str(env.data_dir), _variable(env, "SYNAPSE_DATA_DIR")),
        ("workspace", str(config.root), "working directory"),
    ]
    try:
        choice = choose(env, config.settings, keys := Keys(env), None)
        warnings += [choice.note] if choice.note else []
        rows += _provider(env, config, choice, keys)
    except InvalidError as error:  # This is where one looks for the cause.
        warnings.append(f"{error.message} {error.hint or ''}".strip())
    retry = asdict(RetryPolicy.from_environment(env))
    rows += [(key, value, _variable(env, VARIABLES[key])) for key, value in retry.items()]
    rows += _terms(env, config)
    settings = [{"key": key, "value": value, "source": source} for key, value, source in rows]
    return {"settings": settings, "warnings": warnings}


def _provider(env: ProcessEnv, config: RunConfig, choice: Choice, keys: Keys) -> Iterator[Row]:
    shown = listing.describe(choice, config.settings, keys, active=True)
    values = choice.values
    bare = providers.Provider(
        choice.name, shown["protocol"], values.base_url or "", values.model or ""
    )
    yield "provider", choice.name, choice.sources["provider"]
    for key in type(values).model_fields:
        if key in choice.sources and shown.get(key) not in (None, [], {}):
            yield key, shown[key], choice.sources[key]
        elif key in ("auth", "context_window"):
            yield key, getattr(bare.quirks, key), _DEFAULT
    variable = next(filter(env.variable, choice.key_variables), KEY_VARIABLE)
    source = f"${variable}" if shown["key_source"] == "environment" else shown["key_source"]
    yield "key", None if source == "none" else "[hidden]", source


def _terms(env: ProcessEnv, config: RunConfig) -> Iterator[Row]:
    """A list that two files add to has a row for each."""
    user, own = env.config_file.name, str(project.FILE)
    permissions, limits = config.settings.permissions, config.project.limits
    yield (
        "permissions.mode",
        config.mode,
        user if "mode" in permissions.model_fields_set else _DEFAULT,
    )
    lists: list[Row] = [
        ("permissions.deny", permissions.deny, user),
        ("permissions.deny", config.project.permissions.deny, own),
        ("permissions.ask", permissions.ask, user),
        ("permissions.allow", permissions.allow, user),
        ("permissions.protect", config.project.permissions.protect, own),
        ("network.allow", config.settings.network.allow, user),
        ("mcp", list(config.settings.mcp), user),
        ("checks", config.project.checks, own),
    ]
    yield from (row for row in lists if row[1])
    for key, value in zip(type(limits).model_fields, vars(config.limits).values(), strict=True):
        yield key, value, own if value and getattr(limits, key) == value else _DEFAULT


def _variable(env: ProcessEnv, name: str) -> str:
    return f"${name}" if env.variable(name) else _DEFAULT
