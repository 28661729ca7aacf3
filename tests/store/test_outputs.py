import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from synapse.core.redaction import Redactor
from synapse.store import outputs
from synapse.store.outputs import Capture, Outputs

SECRET = "hunter2-hunter2"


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
        assert shown.startswith(expected[:50] + "\n[…")
        assert shown.endswith("…]\n" + expected[-100:])


def test_endless_output_does_not_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_SAVED", 50_000)
    shown = Outputs(tmp_path, Redactor()).fit_to_limit("x" * 3_000_000 + "end", "output")
    assert (tmp_path / "output-1.txt").stat().st_size == 50_000
    assert "the first 50,000" in shown
    assert shown.endswith("end")
