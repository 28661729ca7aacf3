import os
import stat

import pytest

from harness import KEY, call, git


def edit(old, new, path="f", **more):
    return call("edit_file", path=path, old_string=old, new_string=new, **more)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\none\r\ntwo\r\nz\r\n", b"a\r\none\r\n1.5\r\ntwo\r\nz\r\n"),
        (b"a\r\none\ntwo\r\n", b"a\r\none\n1.5\ntwo\r\n"),
        (b"\xef\xbb\xbfone\ntwo\n", b"\xef\xbb\xbfone\n1.5\ntwo\n"),
        (b"caf\xe9\none\ntwo\n", b"caf\xe9\none\n1.5\ntwo\n"),
        (b"one\ntwo", b"one\n1.5\ntwo"),
    ],
    ids=["crlf", "mixed", "bom", "latin-1", "no final newline"],
)
def test_an_edit_keeps_every_other_byte_and_the_mode(agent, repo, before, after):
    (repo / "f").write_bytes(before)
    (repo / "f").chmod(0o755)
    agent.play(edit("one\ntwo", "one\n1.5\ntwo"))
    assert (repo / "f").read_bytes() == after
    assert stat.S_IMODE((repo / "f").stat().st_mode) == 0o755
    assert sorted(os.listdir(repo)) == [".git", "README.md", "f"]


def test_an_edit_through_a_link_inside_the_workspace_keeps_the_link(agent, repo):
    (repo / "f").symlink_to("README.md")
    agent.play(edit("hello", "bye"))
    assert (repo / "f").is_symlink()
    assert (repo / "README.md").read_text() == "bye\n"


def test_a_write_is_atomic_for_a_reader_that_has_the_file_open(synapse, repo):
    with (repo / "README.md").open() as reader:
        synapse.play(call("write_file", path="README.md", content="new\n"))
        assert reader.read() == "hello\n"
    assert (repo / "README.md").read_text() == "new\n"


def test_a_write_that_fails_leaves_the_old_file_and_no_litter(synapse, repo):
    (repo / "f").write_text("x" * 600_000 + "old")
    git(repo, "add", "f")  # Or its checkpoint would be the first write to fail.
    synapse.command = ["sh", "-c", 'ulimit -f 500; exec "$@"', "sh", *synapse.command]
    [told] = synapse.play(edit("old", "new"))
    assert "File too large" in told
    assert (repo / "f").read_text() == "x" * 600_000 + "old"
    assert sorted(os.listdir(repo)) == [".git", "README.md", "f"]


def test_write_file_makes_folders_and_keeps_a_replaced_files_conventions(synapse, repo):
    (repo / "f").write_bytes(b"\xef\xbb\xbfold\r\n")
    synapse.play(*(call("write_file", path=path, content="é\n") for path in ("f", "a b/c/new")))
    assert (repo / "f").read_bytes() == "\ufeffé\r\n".encode()
    assert (repo / "a b/c/new").read_bytes() == "é\n".encode()


def test_two_matches_are_not_guessed_between(agent, repo):
    (repo / "f").write_text("x = 1\ny\nx = 1 # too\n")
    refused, done = agent.play(edit("x = 1", "x = 2"), edit("x = 1", "x = 3", replace_all=True))
    assert "1\tx = 1\n3\tx = 1 # too\n" in refused
    assert "2 replacements" in done
    assert (repo / "f").read_text() == "x = 3\ny\nx = 3 # too\n"


def test_a_near_miss_is_shown_and_not_guessed(agent, repo):
    text = "import os\n\ndef f():\n\treturn total + 1\n"
    (repo / "f").write_text(text)
    spaces, typo, unlike = agent.play(
        edit("def f():\n    return total + 1", "x"), edit("return totl + 1", "x"), edit("###", "x")
    )
    assert "only in whitespace" in spaces
    assert spaces.endswith("3\tdef f():\n4\t\treturn total + 1")
    assert typo.endswith("4\t\treturn total + 1")
    assert "Nothing like it" in unlike
    assert (repo / "f").read_text() == text


def test_an_edit_applies_after_an_unseen_change_and_leaves_it_unseen(synapse, repo):
    (repo / "f").write_text("one\ntwo\n")
    read = call("read_file", path="f")
    overwrite = call("write_file", path="f", content="new\n")
    sed = call("shell", command="sed -i s/two/2/ f")
    told = synapse.play(read, sed, overwrite, edit("one", "1"), overwrite, read, overwrite)
    stale = "Nothing was changed: f has changed since you last saw it. Read it again first."
    assert told[2:] == [stale, "Edited f: 1 replacement.", stale, "1\t1\n2\t2", "Replaced f."]


def test_a_redaction_marker_is_not_written_back(synapse, repo):
    (repo / "f").write_text(f"key = {KEY}\n")
    line = "key = [REDACTED:PROVIDER_KEY]"
    read, written, edited = synapse.play(
        call("read_file", path="f"), call("write_file", path="f", content=line), edit("key", line)
    )
    assert read == f"1\t{line}"
    assert "redaction marker" in written
    assert "redaction marker" in edited
    assert (repo / "f").read_text() == f"key = {KEY}\n"


def test_replacement_characters_are_not_written_over_latin_1(agent, repo):
    (repo / "f").write_bytes(b"caf\xe9\n")
    told = agent.play(call("write_file", path="f", content="caf\ufffd!"), edit("caf\ufffd", "x"))
    assert all("not UTF-8" in text for text in told)
    assert (repo / "f").read_bytes() == b"caf\xe9\n"


def test_editing_a_missing_file_suggests_the_real_one(agent):
    assert "Did you mean README.md?" in agent.play(edit("a", "b", path="READM.md"))[0]


def test_a_folders_name_does_not_become_a_file(agent, repo):
    assert "folder" in agent.play(call("write_file", path="new/", content=""))[0]
    assert not (repo / "new").exists()


def edits(*pairs, **more):
    listed = [{"old_string": old, "new_string": new} for old, new in pairs]
    return call("edit_file", path="f", edits=listed, **more)


def test_a_list_of_edits_applies_in_order_or_not_at_all(synapse, repo):
    (repo / "f").write_text("a b b\n")
    every_b = {"old_string": "b", "new_string": "c", "replace_all": True}
    failed, mixed, empty, done, everywhere = synapse.play(
        edits(("a", "x"), ("missing", "y")),
        edits(("a", "x"), old_string="b", new_string="c"),
        edits(),
        edits(("a", "one"), ("one", "two")),
        call("edit_file", path="f", edits=[every_b]),
    )
    assert failed.startswith("Edit 2 of 2 failed; correct it and send all again. Nothing was")
    assert "inside it" in mixed
    assert "`old_string` is missing" in empty
    assert done == everywhere == "Edited f: 2 replacements."
    assert (repo / "f").read_text() == "two c c\n"


def test_each_error_says_what_to_do_and_none_is_a_refusal(agent, repo):
    (repo / "f").write_text("a\n")
    (repo / "d").mkdir()
    advice = {
        "use write_file": edit("", "x"),
        "Put the changed text in new_string": edit("a", "a"),
        "Name a file in it": edit("a", "b", path="d"),
        "A part of the path is a file": call("write_file", path="f/x", content=""),
    }
    for told, expected in zip(agent.play(*advice.values()), advice, strict=True):
        assert expected in told
        assert "Refused" not in told


def test_writing_the_same_content_says_so(agent):
    told = agent.play(call("write_file", path="README.md", content="hello\n"))
    assert told == ["README.md already has this content."]
