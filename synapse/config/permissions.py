"""Changing the saved rules and hosts: what the `permissions` and `network` commands do."""

from synapse.config import settings
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.policy.decisions import VERDICTS, Verdict
from synapse.policy.network import HostRule
from synapse.policy.rules import Rule


def add_rule(env: ProcessEnv, verdict: Verdict, text: str) -> list[str]:
    """Save a rule beside the others. Returns a warning if a stricter copy of it wins."""
    rule = str(Rule.parse(text))
    with settings.editing(env.config_file) as config:
        lists = {name: getattr(config.permissions, name) for name in VERDICTS}
        setattr(config.permissions, verdict, list(dict.fromkeys([*lists[verdict], rule])))
    stricter = [name for name in VERDICTS[: VERDICTS.index(verdict)] if rule in lists[name]]
    return [
        f"{rule} is also among the {name} rules, which win. Remove it first to loosen it."
        for name in stricter[:1]
    ]


def remove_rule(env: ProcessEnv, text: str) -> None:
    rule = str(Rule.parse(text))
    with settings.editing(env.config_file) as config:
        lists = {name: getattr(config.permissions, name) for name in VERDICTS}
        if not any(rule in rules for rules in lists.values()):
            raise InvalidError(
                "usage", f"The rule {rule} is not saved.", hint="See: synapse permissions show"
            )
        for name, rules in lists.items():
            setattr(config.permissions, name, [other for other in rules if other != rule])


def add_host(env: ProcessEnv, text: str) -> tuple[str, list[str]]:
    """The rule as it was saved, and a warning if it can let nothing through."""
    rule = HostRule.parse(text)
    with settings.editing(env.config_file) as config:
        config.network.allow = list(dict.fromkeys([*config.network.allow, str(rule)]))
    return str(rule), list(filter(None, [rule.flaw]))


def remove_host(env: ProcessEnv, text: str) -> str:
    rule = str(HostRule.parse(text))
    with settings.editing(env.config_file) as config:
        if rule not in config.network.allow:
            raise InvalidError("usage", f"{rule} is not saved.", hint="See: synapse network list")
        config.network.allow = [other for other in config.network.allow if other != rule]
    return rule
