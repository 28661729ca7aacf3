from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.core.frozen import Frozen


def both_ways():
    class Sample(Frozen):
        tag: str | None = field(default=None, kw_only=True)
        first: int
        many: tuple = field(default_factory=tuple)
        key: int = field(default=0, repr=False)
        cache: int = field(default=0, compare=False)

    ours = Sample

    @dataclass(frozen=True)
    class Sample:
        tag: str | None = field(default=None, kw_only=True)
        first: int
        many: tuple = field(default_factory=tuple)
        key: int = field(default=0, repr=False)
        cache: int = field(default=0, compare=False)

    Sample.__qualname__ = "Sample"
    return ours, Sample


OURS, STANDARD = both_ways()
NAMES = st.sampled_from(["tag", "first", "many", "key", "cache", "unknown", "self"])
BITS = st.integers(0, 1)


def behaviour(kind, values, named):
    try:
        made = kind(*values, **named)
    except TypeError:
        return "refused"
    other = kind(0)
    copy = replace(made, many=(1,))
    return repr(made), list(vars(made)), asdict(copy), made == other, hash(made), made == values


@given(st.lists(BITS, max_size=5), st.dictionaries(NAMES, BITS, max_size=3))
def test_it_behaves_as_a_frozen_dataclass(values, named):
    assert behaviour(OURS, values, named) == behaviour(STANDARD, values, named)


def test_it_cannot_be_changed():
    sample = OURS(1)
    with pytest.raises(FrozenInstanceError):
        sample.first = 2
    with pytest.raises(FrozenInstanceError):
        del sample.first
