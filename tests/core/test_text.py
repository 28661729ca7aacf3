import re

from hypothesis import given
from hypothesis import strategies as st

from synapse.core.text import escape_for_logs, without_colour

PIECES = ["::", ":", "#", "##", "[", "vso", "error", " ", "\n", "\r", "\x1b", "\x9b", "\u202e"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_inert_text_holds_no_control_code_and_no_ci_command(text):
    assert not re.search(
        r"[\r\x1b\x9b\u202e]|^\s*::\S|##\w*\[", escape_for_logs(text), re.MULTILINE
    )


def test_ordinary_text_is_left_alone():
    text = "test_a.py::test_b failed\n## Heading\n\tnaïve 你好"
    assert escape_for_logs(text) == text


def test_colours_and_links_are_removed():
    assert without_colour("\x1b[1;31mred\x1b(B\x1b[m \x1b]8;;x\x1b\\link\x1b]8;;\x07") == "red link"
