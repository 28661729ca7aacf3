from pathlib import Path

import pytest

from synapse.core.modes import Mode
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Effects, decide

BOUNDARY = Boundary(
    Path("/w"),
    protected=(Path("/w/.synapse"),),
    hidden=(Path("/w/data"),),
    readable=(Path("/w/data/output"),),
)


def verdicts(effects):
    """In ask, auto and full-access."""
    return " ".join(decide(effects, mode, BOUNDARY).verdict for mode in Mode)


@pytest.mark.parametrize(
    ("paths", "read", "write"),
    [
        (
            "/w/a.py /w/.env.example /w/.github/x /w/cacert.pem /w/node_modules/x/test.key",
            "allow allow allow",
            "ask allow allow",
        ),
        ("/w/.env /w/a/.env.local /w/id_rsa /w/TLS.KEY", "ask deny allow", "ask deny allow"),
        ("/w/.synapse/config.toml /w/data/output/1.txt", "allow allow allow", "deny deny deny"),
        ("/w/.git/config /w/a/.GIT/x /w/a/.git", "deny deny deny", "deny deny deny"),
        ("/etc/passwd /w2/a /w/data/config.toml", "deny deny deny", "deny deny deny"),
    ],
)
def test_each_kind_of_path_in_each_mode(paths, read, write):
    for path in map(Path, paths.split()):
        assert verdicts(Effects(reads=(path,))) == read, path
        assert verdicts(Effects(writes=(path,))) == write, path


def test_the_strictest_effect_decides():
    assert verdicts(Effects()) == "allow allow allow"
    assert verdicts(Effects(executes=True)) == "ask allow allow"
    assert verdicts(Effects(reads=(Path("/w/a"), Path("/x")), executes=True)) == "deny deny deny"
