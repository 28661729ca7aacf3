import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.sandbox.git.state import parse_state
from synapse.workspace.git import GitError

ID = "a" * 40
NULL = "0" * 40
CLEAN = {
    "branch": "refs/heads/main\n",
    "commit": f"{ID}\n",
    "refs": f"{ID} refs/heads/main\n",
    "stashes": "",
    "staged": "",
    "unmerged": "",
}


def added(name, mode="100644"):
    return f":000000 {mode} {NULL} {ID} A\0{name}\0"


@pytest.mark.parametrize(
    "forged",
    [
        {"branch": "refs/tags/a"},
        {"branch": "refs/heads/a\0update HEAD"},
        {"branch": "", "commit": ""},
        {"commit": "--all"},
        {"refs": f"{ID} HEAD"},
        {"stashes": "HEAD"},
        {"staged": added("a", "040000")},
        *({"staged": added(name)} for name in ("../a", "/a", "a/.GIT/config", "a//b")),
        {"unmerged": f"100644 {ID} 1\t.git/config\0"},
    ],
)
def test_what_git_would_not_write_is_refused(tmp_path, forged):
    assert parse_state(CLEAN, tmp_path).commit == ID
    with pytest.raises(GitError):
        parse_state(CLEAN | forged, tmp_path)


@given(st.sampled_from(sorted(CLEAN)), st.text("a0/.:\0\n\t U"), st.booleans())
def test_any_answer_is_refused_or_names_only_files_in_the_work_tree(
    tmp_path_factory, key, text, wrap
):
    folder = tmp_path_factory.getbasetemp()
    try:
        state = parse_state(CLEAN | {key: added(text) if wrap else text}, folder)
    except GitError:
        return
    assert all(folder in (folder / name).resolve().parents for name in state.staged)
