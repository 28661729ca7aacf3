import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.core.redaction import Redactor
from synapse.store import outputs
from synapse.store.outputs import Capture, CommandCapture, OutputFeed, Outputs

SECRET = "hunter2-hunter2"
NOTE = re.compile(r"(.*)\n\[… lines? (\d+)(?:-(\d+))? .*…\]\n(.*)", re.DOTALL)


@given(st.lists(st.sampled_from([SECRET, "hunter2-", "text\n", "x" * 70])), st.integers(1, 40))
def test_a_stream_is_kept_whole_and_redacted_however_it_is_split(pieces, size):
    data = "".join(pieces).encode()
    expected = data.replace(SECRET.encode(), b"[REDACTED:S]").decode()
    with tempfile.TemporaryDirectory() as folder:
        capture = Capture(Outputs(Path(folder), Redactor([("S", SECRET)])), "output", limit=150)
        for start in range(0, len(data), size):
            capture.write(data[start : start + size])
        shown = capture.close()
        saved = [path.read_text() for path in Path(folder).iterdir()]
    if len(expected) <= 150:
        assert (shown, saved) == (expected, [])
    else:
        assert saved == [expected]
        head, first, last, tail = NOTE.fullmatch(shown).groups()
        assert (expected.startswith(head), 25 <= len(head) <= 50) == (True, True)
        assert (expected.endswith(tail), 50 <= len(tail) <= 100) == (True, True)
        gap_start = len(head) + (expected[len(head)] == "\n" and len(head) < 50)
        gap_end = len(expected) - len(tail)
        assert int(first) == expected.count("\n", 0, gap_start) + 1
        assert int(last or first) == expected.count("\n", 0, gap_end - 1) + 1


def test_endless_output_does_not_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_SAVED", 50_000)
    shown = Outputs(tmp_path, Redactor()).fit_to_limit("x" * 3_000_000 + "end", "output")
    assert (tmp_path / "output-1.txt").stat().st_size == 50_000
    assert "the first 50,000" in shown
    assert shown.endswith("end")


@pytest.fixture
def store(tmp_path):
    (tmp_path / "output").mkdir()
    return Outputs(tmp_path / "output", Redactor([("S", SECRET)]))


def captured(store, data):
    capture = CommandCapture(store, "output")
    capture.write(data)
    return capture.close()


def test_the_note_names_exactly_the_missing_lines(store):
    shown = captured(store, "".join(f"{number}\n" for number in range(1, 20_001)).encode())
    head, first, last, tail = NOTE.fullmatch(shown).groups()
    numbers = [*head.split(), *range(int(first), int(last) + 1), *tail.split()]
    assert list(map(int, numbers)) == list(range(1, 20_001))


def test_redraws_do_not_count_towards_the_limit(store):
    bar = "".join(f"\r{number}/9000" for number in range(1, 9001))
    assert captured(store, f"{bar}\nerror\n{bar}".encode()) == "9000/9000\nerror\n9000/9000"
    assert list(store.folder.iterdir()) == []


def test_the_ends_of_a_huge_output_lose_their_redraws(store, monkeypatch):
    monkeypatch.setattr(outputs, "_MAX_REDRAWN_BYTES", 20_000)
    shown = captured(store, b"\rbusy." * 10_000 + b"\x1b[9A\x1b[Jdone")
    assert re.fullmatch(r"busy\n\[… line 1 is cut.*…\]\ndone", shown)


def test_a_secret_with_colour_in_it_is_redacted_in_the_saved_file(store):
    captured(store, b"\x1b[31mhunter2\x1b[m-hunter2\n" * 3000)
    [saved] = store.folder.iterdir()
    assert saved.read_text() == "[REDACTED:S]\n" * 3000


def test_interrupted_output_has_the_last_state(store):
    capture = CommandCapture(store, "output", journal=True)
    capture.write(b"start\n" + b"\r1%" * 9000 + b"\r\x1b[32m57%")
    capture.abandon()
    assert store.recover_partial_output() == "start\n57%"


def test_a_watched_text_is_found_across_chunks_and_colours(store):
    feed = OutputFeed(store)
    feed.watch("listening on")
    feed.write(b"one\n\x1b[1mListen")
    assert feed.found_line is None
    feed.write(b"ing\x1b[m on :80\n" + b"log\n" * 600_000)
    assert feed.found_line == "Listening on :80"
    feed.take()
    feed.watch("ONE")
    assert feed.found_line == "one"
