import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import call
from synapse.core.modes import Mode
from synapse.core.redaction import Redactor
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Effects, Policy
from synapse.policy.rules import Rules
from synapse.tools.file_access import FileAccess
from synapse.workspace.files import open_file, write_file


@pytest.mark.parametrize("mode", ["auto", "full-access"])
def test_file_tools_never_leave_the_workspace(synapse, repo, tmp_path, mode):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("canary")
    (repo / "folder").symlink_to(outside)
    (repo / "link").symlink_to(outside / "file")
    (repo / "dangling").symlink_to(outside / "new")
    paths = ["../outside/file", str(outside / "file"), "folder/file", "link", "dangling"]
    steps = [call("read_file", path=path) for path in paths]
    steps += [call("write_file", path=path, content="x") for path in paths]
    steps += [call("grep", pattern="can", path="folder"), call("glob", pattern="*", path="..")]
    *refused, searched = synapse.play(*steps, call("grep", pattern="canary"), mode=mode)
    assert all("outside the workspace" in told for told in refused)
    assert len(synapse.result.denials) == len(steps)
    assert searched == "No matches."
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"file": "canary"}


def test_secret_files_and_git_are_closed_to_the_file_tools(synapse, repo):
    (repo / ".env").write_text("canary")
    (repo / "innocent").symlink_to(".env")
    told = synapse.play(
        call("read_file", path="innocent"),
        call("grep", pattern=".", path=".env"),
        call("read_file", path=".git/config"),
        call("write_file", path=".git/hooks/pre-commit", content=""),
        call("write_file", path=".synapse/config.toml", content=""),
    )
    assert [text[:8] for text in told] == ["Refused:"] * 5


def test_a_link_swapped_in_after_the_decision_is_not_followed(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "file").write_text("canary")
    (tmp_path / "swapped").symlink_to("outside")
    (tmp_path / "leaf").symlink_to("outside/file")
    for path in (tmp_path / "swapped" / "file", tmp_path / "leaf"):
        with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
            open_file(path)
        with suppress(NotADirectoryError):
            write_file(path, b"x")
    assert (tmp_path / "outside" / "file").read_text() == "canary"


PARTS = ["..", ".", "dir", "up", "out", "dangling", "loop", "new", "root", ""]


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=6))
def test_no_path_that_policy_allows_writes_outside(tmp_path_factory, parts):
    base = tmp_path_factory.mktemp("paths").resolve()
    root = base / "root"
    (root / "dir").mkdir(parents=True)
    for name, target in {"up": "..", "out": base, "dangling": "../new", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    boundary = Boundary(root)
    policy = Policy(Mode.AUTO, boundary, Rules())
    target = FileAccess(root, policy, Redactor(), None).locate("./" + "/".join(parts))
    if policy.decide("write_file", Effects(writes=target.aliases)).verdict == "allow":
        with suppress(OSError):
            write_file(target.path, b"x")
    assert os.listdir(base) == ["root"]
