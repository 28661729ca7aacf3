import pytest

from harness import call
from synapse.core.errors import ToolError
from synapse.tools.encoding import encode_like, from_utf8, require_whole_characters, to_utf8
from synapse.tools.replace import match_offsets


def edit(old, new, path="f"):
    return call("edit_file", path=path, old_string=old, new_string=new)


def patch(*lines):
    return call("apply_patch", input="\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "utf-8"])
def test_a_byte_order_mark_gives_the_encoding(encoding):
    text = "\ufeffжизнь 🙂\r\n"
    data = text.encode(encoding)
    assert to_utf8("f", data) == text.encode()
    assert from_utf8(text.encode(), like=data) == data
    assert encode_like("f", data, "é\n") == "\ufeffé\r\n".encode(encoding)


@pytest.mark.parametrize("data", [b"\xff\xfea\0b", b"\xff\xfe\0\xd8a\0", "ab".encode("utf-16-le")])
def test_broken_or_unmarked_utf_16_is_not_written_over(data):
    with pytest.raises(ToolError, match="shell"):
        encode_like("f", data, "text")


def test_every_file_tool_keeps_utf_16(synapse, repo):
    (repo / "f").write_bytes("\ufeffcafé\r\n".encode("utf-16-be"))
    read = call("read_file", path="f")
    told = synapse.play(
        read,
        call("write_file", path="f", content="жизнь\ntwo\n"),
        edit("жизнь", "1 é"),
        patch("*** Update File: f", "-two", "+2 é"),
    )
    assert told[0] == "1\tcafé"
    assert (repo / "f").read_bytes() == "\ufeff1 é\r\n2 é\r\n".encode("utf-16-be")


@pytest.mark.parametrize(("word", "encoding"), [("café", "latin-1"), ("日本語", "shift_jis")])
def test_only_ascii_goes_into_a_file_of_unknown_encoding(agent, repo, word, encoding):
    (repo / "f").write_text(f"{word} = old\nnext\n", encoding=encoding)
    shown = word.encode(encoding).decode(errors="replace")
    *failed, edited, patched = agent.play(
        edit("old", word),
        call("write_file", path="f", content=word),
        patch("*** Update File: f", "-next", f"+{word}"),
        patch("*** Delete File: f", "*** Add File: f", f"+{shown}"),
        edit("old", "new"),
        patch("*** Update File: f", f" {shown} = new", "-next", "+last"),
    )
    assert all(told.startswith("Nothing was changed: f is not UTF-8") for told in failed)
    assert (edited, patched) == ("Edited f: 1 replacement.", "Edited f.")
    assert (repo / "f").read_text(encoding=encoding) == f"{word} = new\nlast\n"


@pytest.mark.parametrize(
    ("data", "old"),
    [
        ("表".encode("shift_jis"), "\\"),
        ("a\\b ソn".encode("shift_jis"), "\\"),
        ("丂".encode("gbk"), "@"),
        ("功".encode("big5"), "\\"),
        ("ß".encode("gb18030"), "8"),
        ("表".encode("shift_jis") + b"\n\x81\n", "\\"),
    ],
)
def test_a_match_in_the_middle_of_a_character_is_caught(data, old):
    with pytest.raises(ToolError, match="line 1 may start in the middle"):
        require_whole_characters("f", data, match_offsets(data, old))


@pytest.mark.parametrize(
    ("data", "old"),
    [
        ("あabc".encode("shift_jis"), "abc"),
        ("中文abc".encode("gbk"), "abc"),
        ("café = 1".encode("latin-1"), " = 1"),
        ('"café"'.encode("latin-1"), '"'),
        ("éabc".encode(), "abc"),
    ],
)
def test_a_match_just_after_a_character_is_allowed(data, old):
    offsets = list(match_offsets(data, old))
    assert offsets
    assert require_whole_characters("f", data, offsets) is None


def test_an_edit_leaves_the_second_byte_of_a_character_alone(agent, repo):
    (repo / "f").write_text("表示\n", encoding="shift_jis")
    assert "middle of a character" in agent.play(edit("\\", "/"))[0]
    assert (repo / "f").read_text(encoding="shift_jis") == "表示\n"


@pytest.mark.parametrize("encoding", ["iso2022_jp", "iso2022_kr"])
def test_an_edit_of_iso_2022_stays_out_of_its_escapes_and_characters(encoding):
    data = "a こんにちは $ z\n".encode(encoding)
    for old in ("$", "$s" if encoding.endswith("jp") else "*s"):
        with pytest.raises(ToolError, match="ISO-2022"):
            require_whole_characters("f", data, match_offsets(data, old))
    with pytest.raises(ToolError, match="not UTF-8"):
        encode_like("f", data, "é")
    require_whole_characters("f", data, match_offsets(data, " $ z"))
