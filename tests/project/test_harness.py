"""The harness's short cuts fail loudly when they no longer fit the source."""

import pytest

from harness import internals


def test_a_timer_that_does_not_exist_is_an_error(synapse, monkeypatch):
    monkeypatch.setitem(internals.TIMERS, "gone", "synapse.cli.signals.GONE")
    with pytest.raises(AttributeError, match="GONE does not exist"):
        synapse.shorten("gone", 1)
