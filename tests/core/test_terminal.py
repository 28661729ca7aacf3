import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.core.terminal import final_text, has_controls


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("\r1/3\r2/3\r3/3", "3/3"),
        ("1%\r2%\r", "2%"),
        ("one\rtwo\r\rthree\r", "one\ntwo\n\nthree"),
        ("id,n\r1,2\r3,4", "id,n\n1,2\n3,4"),
        ("Ann 50%\rBob 20%\r", "Ann 50%\nBob 20%"),
        ("1/2/2020\r1/3/2020\r", "1/2/2020\n1/3/2020"),
        ("\r| row 1\r/ row 2\r- row 3", "- row 3"),
        ("1%\rwarning: slow\r2%\r3%", "1%\nwarning: slow\n3%"),
        ("a\r\nb\r\r\n\r\nc", "a\nb\n\nc"),
        ("working\r       \rok\n", "ok\n"),
        ("working\r\x1b[Kok\n", "ok\n"),
        ("working\x1b[2K\x1b[1Gok\n", "ok\n"),
        ("57%\r\x1b[K", "57%"),
        ("a line of a CRLF file\r;\n", "a line of a CRLF file\r;\n"),
        ("wait |\b/\b-\bdone", "wait done"),
        ("N\bNA\bA _\bx", "NA x"),
        ("\b\b50%\b\b\b", "50%"),
        ("a \x1b[01;31m\x1b[Kmatch\x1b[m\x1b[K b\x07\x0f", "a match b"),
        ("\x1b]0;title\x07\x1b[?25lhi\x1b[?25h", "hi"),
        ("kept\na 1\nb 1\n\x1b[2A\x1b[Ja 2\nb 2\n", "kept\na 2\nb 2\n"),
        ("kept\na 1\nb 1\n" + "\x1b[2K\x1b[1A" * 2 + "\x1b[2K\x1b[Ga 2\n", "kept\na 2\n"),
        ("error\n\x1b[1Anot erased", "error\nnot erased"),
        ("tab\tnul\0 é\u2028\x0c", "tab\tnul\0 é\u2028\x0c"),
    ],
)
def test_output_reads_as_it_would_at_the_end(output, text):
    assert final_text(output) == text


def test_many_similar_states_are_cut_with_a_note():
    first, note, last = final_text("".join(f"row {n}\r" for n in range(3000))).split("\n")
    assert (first, last) == ("row 0", "row 2999")
    assert "2,998 similar lines" in note


@given(st.lists(st.sampled_from(["a", "é ", "\n", "\r", "\b", "\x1b[", "2K", "A", "J", "\x07"])))
def test_output_never_grows_and_plain_output_is_kept(pieces):
    output = "".join(pieces)
    text = final_text(output)
    assert (len(text) <= len(output), "\b" in text) == (True, False)
    if not has_controls(output.encode()):
        assert text == output.replace("\r\n", "\n")
