import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synapse.core.errors import ToolError
from synapse.tools.replace import replace
from synapse.workspace.diff import diff

TEXT = st.text("ab \n\\.é", max_size=12)
AROUND = st.binary(max_size=30).filter(lambda data: b"<" not in data)


@given(AROUND, TEXT, TEXT, AROUND, st.sampled_from(["\n", "\r\n"]))
def test_only_the_match_changes_and_it_keeps_its_line_ends(before, old, new, after, ending):
    old = f"<{old}\n>"

    def file(middle):
        return before + middle.replace("\n", ending).encode() + after

    assert replace(file(old), old, new, everywhere=False) == (file(new), 1)


@given(TEXT, TEXT.filter(bool), TEXT)
def test_it_agrees_with_str_replace_or_refuses_for_a_reason(text, old, new):
    places = sum(text.startswith(old, index) for index in range(len(text)))
    if places == 1:
        after, _ = replace(text.encode(), old, new, everywhere=False)
        assert after.decode() == text.replace(old, new)
    else:
        with pytest.raises(ToolError, match="more than once" if places else "not in the file"):
            replace(text.encode(), old, new, everywhere=False)


def test_a_spelled_out_cr_changes_line_ends():
    assert replace(b"a\r\nb\r\n", "\r\n", "\n", everywhere=True) == (b"a\nb\n", 2)


FILES = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n"]), min_size=1, max_size=25).map(b"".join)


@settings(max_examples=40)
@given(FILES, FILES)
def test_git_can_apply_the_diff_that_is_shown(tmp_path_factory, before, after):
    folder = tmp_path_factory.mktemp("diff")
    (folder / "f").write_bytes(before)
    if before != after:
        patch = diff("f", before, after) + "\n"
        subprocess.run(["git", "apply", "-p0"], input=patch, text=True, cwd=folder, check=True)
    assert (folder / "f").read_bytes() == after
