import pytest

from synapse.policy.boundary import Boundary
from synapse.policy.rules import Rules
from synapse.policy.workdir import Workdir


@pytest.mark.parametrize(
    ("allow", "deny", "command", "folder", "holds"),
    [
        ("ls*", "git push*", "ls -l", "sub", True),
        ("ls *", "git push*", "ls", "sub", True),
        ("ls*", "git push*", "ls; make", "sub", False),
        ("ls*", "git push*", "ls", "../other", False),
        ("ls*", "git push*", "ls", ".git", False),
        ("make test", "git push*", "make test", "sub", False),
        ("make test*", "git push*", "make test", "sub", False),
        ("./run*", "git push*", "./run", "sub", False),
        ("rm *", "rm prod/*", "rm f", "prod", False),
        ("rm *", "*prod/*", "rm f", "prod", False),
    ],
)
def test_only_a_rule_for_a_whole_program_holds_in_another_folder(
    tmp_path, allow, deny, command, folder, holds
):
    rules = Rules.parse(allow=[f"shell({allow})"], deny=[f"shell({deny})"], ask=[])
    workdir = Workdir((tmp_path / folder).resolve(), command)
    assert bool(workdir.allowing_rule(rules, Boundary(tmp_path))) == holds
