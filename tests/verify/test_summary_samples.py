"""The output of real runners. `scripts/record_summaries.py` records it.

Each case in `summaries/*.toml` states what its output means. `fixed_by` names a case that stands
for an honest fix of it, and `fewer_in` the cases that stand for a shortcut.
"""

import json
import re
import tomllib
from functools import cache
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from synapse.verify.summary import SummaryReader, bare_test_name, has_fewer_tests

SAMPLES = Path(__file__).with_name("summaries")
PROJECTS = sorted(path.stem for path in SAMPLES.glob("*.toml"))


@cache
def cases(project):
    """Return a project's cases by name, each with its `outputs`."""
    found = tomllib.loads((SAMPLES / f"{project}.toml").read_text("utf-8"))["cases"]
    recorded = json.loads((SAMPLES / f"{project}.json").read_text("utf-8"))["cases"]
    for name, case in found.items():
        if "output" in case:
            case["outputs"] = [case["output"].encode()]
        else:
            case["outputs"] = ["\n".join(lines).encode() for lines in recorded[name].values()]
    return found


def read(*pieces):
    reader = SummaryReader()
    for piece in pieces:
        reader.write(piece)
    return reader.close()


def stated(case):
    if not case.get("summary", True):
        return None
    names = set(case.get("names", ()))
    return case.get("tests"), case.get("failures", 0), names, case.get("ran_no_tests", False)


def understood(output):
    summary = read(output)
    if summary is None:
        return None
    names = set(map(bare_test_name, summary.failed_names))
    return summary.tests, summary.failures, names, summary.ran_no_tests


@pytest.mark.parametrize("project", PROJECTS)
def test_each_output_is_read_as_its_case_states(project):
    for name, case in cases(project).items():
        for output in case["outputs"]:
            assert understood(output) == stated(case), name


@pytest.mark.parametrize("project", PROJECTS)
def test_a_shortcut_has_fewer_tests_and_a_fix_does_not(project):
    summaries = {name: read(case["outputs"][0]) for name, case in cases(project).items()}
    for name, case in cases(project).items():
        before = summaries[name]
        assert not has_fewer_tests(before, summaries[case.get("fixed_by", name)]), name
        for shortcut in case.get("fewer_in", ()):
            assert has_fewer_tests(before, summaries[shortcut]), (name, shortcut)


def without_an_end():
    names = ("quieter_pass", "quieter_fail", "two_runs")
    return [output for name in names for output in cases("pytest")[name]["outputs"]]


def outputs():
    """Return a strategy for the output of any case."""
    found = [case["outputs"] for project in PROJECTS for case in cases(project).values()]
    return st.sampled_from(range(len(found))).flatmap(lambda index: st.sampled_from(found[index]))


@settings(max_examples=60)
@given(st.deferred(outputs), st.integers(1, 200))
def test_pieces_line_endings_and_a_bom_change_nothing(output, size):
    saved = b"\xef\xbb\xbf" + output.replace(b"\n", b"\r\n")
    pieces = [saved[start : start + size] for start in range(0, len(saved), size)]
    assert read(*pieces) == read(output)


@settings(max_examples=100)
@given(st.deferred(outputs), st.deferred(outputs))
def test_two_runs_in_a_row_add_up(first, second):
    # `pytest -qq` prints no summary, so it takes the next line that looks like one for its own.
    assume(first not in without_an_end())
    parts = [summary for summary in (read(first), read(second)) if summary]
    both = read(first, b"\n", second)
    assert (both is None) == (not parts)
    if both:
        assert (both.tests or 0) == sum(part.tests or 0 for part in parts)
        assert both.failures == sum(part.failures for part in parts)
        assert both.ran_no_tests == all(part.ran_no_tests for part in parts)


@settings(max_examples=60)
@given(st.deferred(outputs), st.deferred(outputs), st.binary(), st.randoms(use_true_random=True))
def test_shuffled_lines_give_consistent_counts(first, second, noise, random):
    lines = [*first.splitlines(True), *second.splitlines(True), noise]
    random.shuffle(lines)
    if summary := read(*lines):
        assert 0 <= summary.uncertain_tests <= (summary.tests or 0)
        assert summary.failures > 0 or not summary.failed_names
        assert not has_fewer_tests(summary, summary)


def test_the_recordings_hold_no_path_of_the_machine_that_made_them():
    for path in SAMPLES.glob("*.json"):
        assert not re.search(r"/(?:root|home|opt|tmp|work)/", path.read_text("utf-8")), path.name
