"""What the model is told to do instead of a denied call, and which tools could be allowed."""

from dataclasses import replace
from pathlib import Path

import pytest

from synapse.core.modes import Mode
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Effects, Policy
from synapse.policy.network import Url
from synapse.policy.rules import Rules

BOUNDARY = Boundary(Path("/w"), protected_globs=("tests/**",), large_ignored={Path("/w/big")})
AUTO = Policy(Mode.AUTO, BOUNDARY, Rules.parse(deny=["shell(a)"], ask=["shell(b)"], allow=[]))
WITH_TMP = replace(AUTO, boundary=replace(BOUNDARY, scratch=Path("/data/tmp")))
HOST = replace(AUTO, mode=Mode.FULL_ACCESS)
READ_ONLY = replace(AUTO, boundary=replace(BOUNDARY, writable=False))


def rules(**given):
    return Rules.parse(**{"deny": [], "ask": [], "allow": [], **given})


def reads(path):
    return Effects(reads=(Path(path),))


def writes(path):
    return Effects(writes=(Path(path),))


def note(scope):
    return Effects(memory_file=Path("/w/notes.md"), subject=scope)


@pytest.mark.parametrize(
    ("policy", "effects", "instead", "is_final"),
    [
        (AUTO, reads("/opt/a"), "files in the workspace", False),
        (WITH_TMP, writes("/opt/a.py"), "such as `a.py`. A scratch file can go in /tmp", False),
        (HOST, writes("/opt/a.py"), "in the workspace, by a relative path", False),
        (AUTO, reads("/w/.git/HEAD"), "git tool", False),
        (AUTO, writes("/w/big/a"), "project's own files", False),
        (HOST, Effects(command="rm -rf /"), "Name only the files", False),
        (READ_ONLY, Effects(subject="commit", commits=True), "uncommitted", False),
        (READ_ONLY, note("project"), "in your answer", False),
        (AUTO, note("user"), "scope `project`", False),
        (AUTO, writes("/w/tests/a"), "in other files", True),
        (READ_ONLY, writes("/w/a"), "Describe the change", True),
        (AUTO, reads("/w/.env"), "example file", True),
        (AUTO, Effects(command="a"), "do not try it by another", True),
        (AUTO, Effects(command="b"), "do not try it by another", True),
        (AUTO, Effects(url=Url.parse("https://a.example")), "Only the user", True),
        (AUTO, Effects(server_tool="mcp__a__b"), "your other tools", True),
    ],
)
def test_each_denial_has_its_own_advice(policy, effects, instead, is_final):
    decision = policy.decide("tool", effects)
    told = decision.advice.after(decision.reason)
    assert decision.verdict == "deny"
    assert instead in told
    assert instead not in decision.reason
    assert ("give_up" in told) == is_final


def test_a_run_on_the_host_is_not_sent_to_tmp():
    assert "/tmp" not in HOST.decide("write_file", writes("/tmp/a")).advice.text


@pytest.mark.parametrize(
    ("given", "unasked"),
    [
        ({}, ""),
        ({"allow": ["edit_file"]}, "edit_file"),
        ({"allow": ["edit_file", "write_file"]}, "write_file edit_file apply_patch"),
        ({"allow": ["edit_file(docs/**)"]}, "write_file edit_file apply_patch edit_notebook speak"),
        ({"allow": ["edit_file(a)"], "ask": ["write_file"]}, "edit_file edit_notebook speak"),
        ({"allow": ["read_file(a)", "remember(project)"]}, "remember"),
    ],
)
def test_a_tool_needs_no_person_only_if_a_rule_could_allow_it(given, unasked):
    tools = ["write_file", "edit_file", "apply_patch", "edit_notebook", "speak", "remember"]
    assert [tool for tool in tools if not rules(**given).always_ask(tool)] == unasked.split()


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        ({"deny": ["edit_file"], "allow": ["apply_patch"]}, "deny"),
        ({"deny": ["write_file"]}, "deny"),
        ({"allow": ["edit_file"]}, "ask"),
        ({"allow": ["edit_file", "write_file"]}, "allow"),
    ],
)
def test_rules_about_the_other_writers_bind_a_patch(given, verdict):
    policy = Policy(Mode.ASK, BOUNDARY, rules(**given))
    assert policy.decide("apply_patch", writes("/w/a")).verdict == verdict
