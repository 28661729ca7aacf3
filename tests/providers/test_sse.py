import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.providers.failures import ProviderFailure
from synapse.providers.sse import MAX_EVENT_BYTES, EventParser

LINES = st.text("ab: \u2028\u2029\x85\x0c😀é").map(lambda text: "x" + text)


@given(
    st.lists(st.lists(LINES, min_size=1, max_size=3), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 20),
)
def test_events_survive_any_line_ending_and_any_split(events, newline, size):
    blocks = (": ping\nevent: x\n" + "".join(f"data: {x}\n" for x in lines) for lines in events)
    data = "\n".join(blocks).replace("\n", newline).encode()
    parser = EventParser()
    parsed = [e for at in range(0, len(data), size) for e in parser.feed(data[at : at + size])]
    assert parsed + parser.close() == ["\n".join(lines) for lines in events]


def test_an_endless_event_is_refused():
    with pytest.raises(ProviderFailure, match="32 MiB"):
        EventParser().feed(b"data: " + b"x" * MAX_EVENT_BYTES)
