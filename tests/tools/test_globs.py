from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.core.errors import ToolError
from synapse.tools.file_access import Target
from synapse.tools.globs import read_globs

FOLDER = Target("src", Path("/repo/src"), ())
NAMES = ["[[...all]]/v1.txt", "a, b.md", "a.test.ts", "a.ts", "b.tsx", "i/v2.txt", "x/.y/.z"]


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        *(
            (both, ["a.test.ts", "a.ts", "b.tsx"])
            for both in ("*.ts,*.tsx", "*.ts, *.tsx", "*.ts *.tsx", "*.ts|*.tsx", "*.{ts, tsx}")
        ),
        ("a, b.md", ["a, b.md"]),
        ("*.ts,!*.test.ts", ["a.ts"]),
        ("!{a*,*.txt,x}", ["b.tsx"]),
        ("v[12].txt", ["[[...all]]/v1.txt", "i/v2.txt"]),
        ("[[...all]]/v[12].txt", ["[[...all]]/v1.txt"]),
        ("x/", ["x/.y/.z"]),
        ("x/**.z", ["x/.y/.z"]),
        ("src/*.tsx", ["b.tsx"]),
        ("/repo/src/*.tsx", ["b.tsx"]),
    ],
)
def test_a_glob_is_read_as_it_was_meant(pattern, matches):
    assert read_globs(pattern, FOLDER).select(NAMES) == matches


@pytest.mark.parametrize("pattern", ["{a,b}" * 20, "{" * 5000, "../*", "a/../../*"])
def test_a_glob_that_is_too_large_or_leaves_the_folder_is_an_error(pattern):
    with pytest.raises(ToolError):
        read_globs(pattern, FOLDER)


@given(st.lists(st.text("ab[]()-, ", min_size=1, max_size=6), min_size=1, max_size=5))
def test_a_path_matches_itself(names):
    path = "/".join(names)
    assert read_globs(path, FOLDER).select([path]) == [path]
