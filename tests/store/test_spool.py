from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st

from synapse.core.text import decode
from synapse.store import spool

PARTS = st.sampled_from([b"a", b"\r", b"\n", b"\xef\xbb\xbf", "数".encode(), b"\xe6", b"\xff"])


@given(st.lists(PARTS), st.integers(1, 5))
@example([b"\xef\xbb\xbf", b"\r", b"\r", b"\n", b"\r"], 1)
def test_it_reads_the_same_however_it_is_cut(parts, size):
    with mock.patch.object(spool, "CHUNK", size):
        held = spool.Spool()
        for part in parts:
            held.add(part)
        assert "".join(held.text()) == decode(b"".join(parts))
