import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synapse.core.errors import ToolError
from synapse.tools.patch_chunks import apply_chunks
from synapse.tools.patch_format import parse_patch


def patched(text, body):
    [patch] = parse_patch(f"*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch")
    return apply_chunks("f", text.encode(), patch.chunks).decode()


CASES = {
    "first match": ("a\na\n", "-a\n+b", "b\na\n"),
    "forward": ("a\nx\na\n", "-x\n+y\n@@\n-a\n+b", "a\ny\nb\n"),
    "anchor": ("f\na\ng\na\n", "@@ g\n-a\n+b", "f\na\ng\nb\n"),
    "nested anchors": ("A\n f\nx\nB\n f\nx\n", "@@ B\n@@ f\n-x\n+y", "A\n f\nx\nB\n f\ny\n"),
    "start of an anchor": ("x\ndef g(a):\nx\n", "@@ def g\n-x\n+y", "x\ndef g(a):\ny\n"),
    "anchor as context": ("g\na\n", "@@ g\n g\n-a\n+b", "g\nb\n"),
    "anchor twice": ("g\na\nb\n", "@@ g\n-a\n+1\n@@ g\n-b\n+2", "g\n1\n2\n"),
    "anchor as context, and a twin": ("g\na\ng\na\n", "@@ g\n g\n-a\n+b", "g\nb\ng\na\n"),
    "anchor before its twin": ("g\ng\n", "@@ g\n-g\n+b", "g\nb\n"),
    "whole words": ("get_all()\nx\nget()\nx\n", "@@ get\n-x\n+y", "get_all()\nx\nget()\ny\n"),
    "class twice": ("A\nf\nx\ng\nx\n", "@@ A\n@@ f\n-x\n@@ A\n@@ g\n-x", "A\nf\ng\n"),
    "passed line before a longer one": ("g\na\nb\ng c\nb\n", "@@ g\n-a\n@@ g\n-b", "g\ng c\nb\n"),
    "line numbers": ("a\n", "@@ -1,1 +1,1 @@\n-a\n+b", "b\n"),
    "end of file": ("a\na\n", "-a\n+b\n*** End of File", "a\nb\n"),
    "added at the end": ("a\n", "@@\n+b", "a\nb\n"),
    "added after an anchor": ("a\nc\n", "@@ a\n+b", "a\nb\nc\n"),
    "empty file": ("", "+a", "a\n"),
    "exact before loose": ("a \na\n", "-a\n+b", "a \nb\n"),
    "trailing before trimmed": (" a\na \n", "-a\n+b", " a\nb\n"),
    "context stays": (
        "\t\u201ca\u201d \u2013 \nb\n",
        ' "a" -\n-b\n+c',
        "\t\u201ca\u201d \u2013 \nc\n",
    ),
    "bare empty context": ("a\n\nb\n", " a\n\n-b\n+c\n", "a\n\nc\n"),
    "marker as context": ("*** End Patch\na\n", " *** End Patch\n-a\n+b", "*** End Patch\nb\n"),
    "mixed line ends": ("a\r\nb\nc\r\n", "-b\n+1\n+2", "a\r\n1\n2\nc\r\n"),
    "last line removed": ("a\r\nb", "-b", "a"),
    "last line is a CR": ("a\nb\r", "-a\n+c", "c\nb\r"),
    "other separators": ("a\u2028b\x0c\nc\n", "-c\n+d", "a\u2028b\x0c\nd\n"),
}


@pytest.mark.parametrize(("before", "body", "after"), CASES.values(), ids=CASES)
def test_a_chunk_applies_where_the_format_says(before, body, after):
    assert patched(before, body) == after


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("-one\n+1\n@@\n-twoo\n+2", r"chunk 2 of f does not match(?s:.*)2\ttwo"),
        ("-two\n+2\n@@\n-one\n+1", "chunk 2 of f matches at line 1.*the file's order"),
        ("-one\n*** End of File", "chunk 1 of f matches at line 1, not at the end"),
        ("@@ nowhere\n-one", "chunk 1 of f follows `@@ nowhere`"),
        ("-one\n@@\ntwo", "chunk 2 of f has the line `two`. Start each line"),
        (" one", "changes nothing in f"),
        ("-one\n*** Add File: g\ntext", "g has the line `text`. Start each line with `\\+`"),
        ("-one\n*** Delete File: g\n-x", "Leave them out"),
        ("-one\n*** Add File: d/", "names no file"),
        ("-one\n*** Add File: a\0", "names no file"),
        ("@@\n+x\n" * 2001, "Split it"),
    ],
    ids=range(11),
)
def test_an_error_names_the_file_and_the_chunk(body, error):
    with pytest.raises(ToolError, match=error):
        patched("one\ntwo\n", body)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("@@ def b():\n-2\n@@ def a():\n-1", "chunk 2 of f matches at line 2.*the file's order"),
        ("@@ def b():\n-2\n@@ def a():\n+0", "the file's order"),
        ("@@ def b():\n@@ def a():\n-1", "no such line follows"),
        ("@@ def\n-1", "several lines start with that"),
        ("@@ def c\n-1", "no such line"),
    ],
    ids=["passed", "added after passed", "nested", "several", "half a word"],
)
def test_an_anchor_is_never_ignored_or_guessed(body, error):
    with pytest.raises(ToolError, match=error):
        patched("def a():\n1\ndef b():\n2\ndef cd():\n1\n", body)


PATCH = "*** Begin Patch\n*** Add File: a b\n+x\n*** End Patch"


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff\n{PATCH}\n\n",
        PATCH.replace("\n", "\r\n"),
        f"```diff\n{PATCH}\n```",
        f"apply_patch <<'EOF'\n{PATCH}\nEOF\n",
        f"{PATCH}\n*** End Patch",
    ],
)
def test_what_stands_around_a_patch_changes_nothing(text):
    assert parse_patch(text) == parse_patch(PATCH)


@pytest.mark.parametrize(
    "text",
    ["", "```", "--- a\n+++ b", PATCH[:-5], "*** Begin Patch", "*** Begin Patch\n*** End Patch"],
)
def test_what_is_no_whole_patch_is_an_error(text):
    with pytest.raises(ToolError, match="malformed"):
        parse_patch(text)


ROWS = st.lists(st.tuples(st.sampled_from(" -+"), st.text("ab @*+-é", max_size=4)), max_size=8)


@settings(max_examples=60)
@given(ROWS, st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_a_file_keeps_its_bom_line_ends_and_final_newline(rows, bom, ending, has_final_newline):
    rows = [(" ", "first"), *rows, ("-", "old"), ("+", "new")]

    def file(without):
        lines = ["top", *(text for mark, text in rows if mark != without)]
        return bom + ending.join(lines) + ending * has_final_newline

    assert patched(file("+"), "\n".join(mark + text for mark, text in rows)) == file("-")


PIECES = ["@@", "@@ a", "", " ", " a", "-a", "-", "+b", "*** End of File", "*** Move to: g", "\r"]


@settings(max_examples=60)
@given(st.text("a\r\n\ufeff", max_size=6), st.lists(st.sampled_from(PIECES), max_size=6))
def test_any_patch_applies_or_is_explained_and_adds_only_its_own_lines(text, lines):
    with contextlib.suppress(ToolError):
        assert patched(text, "\n".join(lines)).count("b") == lines.count("+b")
