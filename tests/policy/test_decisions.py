"""Every mode, effect, rule and class of path. Each row gives ask, auto and full-access."""

from dataclasses import replace
from pathlib import Path

import pytest

from synapse.core.modes import Mode
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Effects, Policy
from synapse.policy.network import HostRule, Url
from synapse.policy.rules import Rules

BOUNDARY = Boundary(
    Path("/w"),
    added=(Path("/extra"),),
    protected=(Path("/w/.synapse"),),
    protected_globs=("tests/**",),
    hidden=(Path("/w/data"),),
    readable=(Path("/w/data/output"),),
    allowed_secrets=("open.key", "certs/**"),
    linked_secrets={Path("/w/env.prod")},
)
HOSTS = (HostRule("a.example"),)
ALWAYS, NEVER = "allow allow allow", "deny deny deny"
APPROVED, ONLY_IF_ASKED, SENSITIVE = "ask allow allow", "ask deny deny", "ask deny allow"
PATHS = [
    (
        "/w/a.py /w/.env.example /w/.github/x /w/cacert.pem /w/node_modules/x/test.key "
        "/extra/a.py /w/a/open.key",
        ALWAYS,
        APPROVED,
    ),
    (
        "/w/.env /w/a/.env.local /w/id_rsa /w/TLS.KEY /extra/.env /w/env.prod /w/certs/a.key",
        SENSITIVE,
        SENSITIVE,
    ),
    ("/w/.synapse/config.toml /w/data/output/1.txt /w/tests/a/b.py /w/TESTS/c", ALWAYS, NEVER),
    ("/w/tests/server.key /w/.synapse/.env", SENSITIVE, NEVER),
    ("/w/.git/config /w/a/.GIT/x /w/a/.git /extra/.git/config", NEVER, NEVER),
    ("/etc/passwd /w2/a /w/data/config.toml", NEVER, NEVER),
]


def verdicts(tool, effects, boundary=BOUNDARY, **given):
    rules = Rules.parse(**{"deny": [], "ask": [], "allow": [], **given})
    return " ".join(
        Policy(mode, boundary, rules, HOSTS, Path("/home/me")).decide(tool, effects).verdict
        for mode in Mode
    )


def reading(path, tool="read_file", **rules):
    return verdicts(tool, Effects(reads=(Path(path),)), **rules)


def writing(path, tool="write_file", **rules):
    return verdicts(tool, Effects(writes=(Path(path),)), **rules)


def running(command, **rules):
    return verdicts("shell", Effects(command=command), **rules)


@pytest.mark.parametrize(("paths", "read", "write"), PATHS)
def test_each_class_of_path_without_a_rule(paths, read, write):
    for path in paths.split():
        assert (reading(path), writing(path)) == (read, write), path


@pytest.mark.parametrize("rule", ["*", "*_file", "*_file(**)"])
@pytest.mark.parametrize(("paths", "read", "write"), PATHS)
def test_each_class_of_path_under_each_kind_of_rule(paths, read, write, rule):
    for path in paths.split():
        for decide, plain in ((reading, read), (writing, write)):
            assert decide(path, deny=[rule], ask=[rule], allow=[rule]) == NEVER
            asked = decide(path, ask=[rule], allow=[rule])
            assert asked == (NEVER if plain == NEVER else ONLY_IF_ASKED), path
            assert decide(path, allow=[rule]) == (ALWAYS if plain == APPROVED else plain), path


def test_a_read_only_run_writes_nothing_whatever_is_allowed():
    boundary = replace(BOUNDARY, writable=False)
    assert writing("/w/a.py", boundary=boundary, allow=["*"]) == NEVER
    assert reading("/w/a.py", boundary=boundary) == ALWAYS


def test_a_path_rule_binds_its_effect_in_every_file_tool():
    assert writing("/w/docs/a", deny=["edit_file(docs/**)"]) == NEVER
    assert reading("/w/docs/a", deny=["edit_file(docs/**)"]) == ALWAYS
    assert writing("/w/src/a", deny=["edit_file(docs/**)"]) == APPROVED
    assert writing("/w/docs/a", allow=["edit_file(docs/**)"]) == ALWAYS
    assert reading("/w/docs", "grep", deny=["read_file(docs/**)"]) == NEVER
    assert writing("/w/docs/a", "edit_file", deny=["read_file(docs/**)"]) == NEVER
    assert writing("/w/docs/a", allow=["read_file(docs/**)"]) == APPROVED


def test_a_bare_rule_is_about_its_own_tool():
    assert writing("/w/a", deny=["edit_file"]) == APPROVED
    assert verdicts("mcp__github__push", Effects(), deny=["mcp__github__*"]) == NEVER
    assert verdicts("mcp__other__push", Effects(), deny=["mcp__github__*"]) == ALWAYS


def test_commands_under_each_kind_of_rule():
    assert running("make") == APPROVED
    assert running("make", allow=["shell(make*)"]) == ALWAYS
    assert running("make", allow=["shell"], ask=["shell(make*)"]) == ONLY_IF_ASKED
    assert running("make", ask=["shell"], deny=["shell(make*)"]) == NEVER


def test_the_strictest_effect_decides():
    assert verdicts("give_up", Effects()) == ALWAYS
    assert verdicts("shell", Effects(reads=(Path("/w/a"), Path("/x")), command="ls")) == NEVER


def test_full_access_given_at_a_question_leaves_the_rules_in_force():
    rules = Rules.parse(deny=["shell(a)"], ask=["shell(b)"], allow=[])
    policy = Policy(Mode.ASK, BOUNDARY, rules, full_access_granted=True)
    found = [policy.decide("shell", Effects(command=command)).verdict for command in "abc"]
    assert found == ["deny", "ask", "allow"]


@pytest.mark.parametrize(
    ("tool", "effects", "pattern", "plain"),
    [
        ("web_fetch", Effects(url=Url.parse("https://a.example/b")), "a.example", APPROVED),
        ("web_fetch", Effects(url=Url.parse("https://a.example/b")), "https://*/b", APPROVED),
        ("web_fetch", Effects(url=Url.parse("https://b.example/")), "b.example", NEVER),
        ("git", Effects(subject="log"), "log", ALWAYS),
        ("git", Effects(subject="commit", commits=True), "commit", APPROVED),
        ("shell", Effects(command="rm -rf ~"), "rm *", "deny allow deny"),
    ],
)
def test_the_other_effects_under_each_kind_of_rule(tool, effects, pattern, plain):
    assert verdicts(tool, effects) == verdicts(tool, effects, deny=[f"{tool}(other)"]) == plain
    for rule in (tool, f"{tool}({pattern})"):
        assert verdicts(tool, effects, deny=[rule], allow=[rule]) == NEVER
        asked = NEVER if plain.startswith("deny") else ONLY_IF_ASKED
        assert verdicts(tool, effects, ask=[rule], allow=[rule]) == asked
        assert verdicts(tool, effects, allow=[rule]) == (ALWAYS if plain == APPROVED else plain)
