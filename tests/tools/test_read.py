import os

from harness import call


def read(path="f", **more):
    return call("read_file", path=path, **more)


def test_a_bom_and_crlf_read_like_a_clean_file(synapse, repo):
    (repo / "f").write_bytes("\ufeffжизнь\r\n\r\na\u2028b".encode())
    assert synapse.play(read()) == ["1\tжизнь\n2\t\n3\ta\u2028b"]


def test_a_long_file_comes_in_pages(agent, repo):
    (repo / "f").write_text("".join(f"line {number}\n" for number in range(1, 5001)))
    first, middle, past = agent.play(read(), read(offset=4000, limit=2), read(offset=6000))
    assert first.endswith("2000\tline 2000\n[More follows: use offset=2001]")
    assert middle == "4000\tline 4000\n4001\tline 4001\n[More follows: use offset=4002]"
    assert "5,000 lines" in past


def test_all_of_a_very_long_line_is_reachable(agent, repo):
    (repo / "f").write_text("x" * 200_000 + "the end\nnext\n")
    start, end = agent.play(read(), read(column=200_001, limit=1))
    assert start.endswith("x [… the line goes on: use column=8001]\n2\tnext")
    assert end.startswith("1\tthe end\n")


def test_what_cannot_be_read_says_why(synapse, repo):
    (repo / "f").write_text("text", encoding="utf-16-le")
    (repo / "empty").touch()
    (repo / "loop").symlink_to("loop")
    os.mkfifo(repo / "pipe")
    reasons = {
        "f": "UTF-16 without a byte order mark. Use the shell",
        "empty": "is empty",
        "f/x": "A part of the path is a file",
        "pipe": "Not a regular file. Look into it with the shell",
        "loop": "symbolic links",
        "readme.md": "does not exist",
        "x" * 300: "too long. Use a shorter name",
    }
    for told, reason in zip(synapse.play(*map(read, reasons)), reasons.values(), strict=True):
        assert reason in told


def test_a_directory_is_listed_without_what_may_not_be_listed(synapse, repo):
    for name in ("d/sub/x", "d/a b.txt", "d/hidden.log", "d/two\nlines"):
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).touch()
    (repo / "empty").mkdir()
    steps = read("d"), read("d", offset=2, limit=1), read("empty")
    whole, page, empty = synapse.play(*steps, flags=["--deny", "read_file(**/*.log)"])
    assert whole == "[d is a directory, with 3 names]\na b.txt\nsub/\ntwo\\nlines"
    assert page.endswith("]\nsub/\n[More follows: use offset=3]")
    assert empty == "[empty is a directory, with nothing to list]"


def test_bytes_that_are_not_utf_8_are_pointed_out_but_a_cut_character_is_not(agent, repo):
    (repo / "f").write_bytes(b"caf\xe9\n")
    (repo / "long").write_text("x" + "é" * 5000)
    latin, cut = agent.play(read(), read("long"))
    assert latin.startswith("1\tcaf\ufffd\n[Not UTF-8")
    assert "Not UTF-8" not in cut
