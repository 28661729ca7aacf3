import tracemalloc

import pytest

from synapse.verify.summary import (
    Summary,
    SummaryReader,
    bare_test_name,
    has_fewer_tests,
    missing_failures,
)

PYTEST_START = "===== test session starts =====\n"


def read(text):
    reader = SummaryReader()
    reader.write(text.encode())
    return reader.close()


def counted(tests):
    return Summary(tests, failures=0, failed_names=(), ran_no_tests=tests == 0)


@pytest.mark.parametrize(
    "output",
    [
        "",
        "All checks passed!\nSuccess: no issues found in 3 source files\n",
        "Found 2 errors in 1 file (checked 9 source files)\n",
        "✖ 3 problems (1 error, 2 warnings)\n",
        "12 files left unchanged in 0.3s\n",
        "OK\nPASS\nFAILED (failures=1)\n  1 failing\n# fail 1\n  Failed: 3\n",
        "FAIL: test_add (calc.Calc)\n",
        "Total tests: 5\n",
        'print("2 passed in 0.01s")\n',
        "Downloading ........ [ 50%]\n",
        "> Task :compileTestJava NO-SOURCE\n> Task :testClasses\nBUILD SUCCESSFUL in 1s\n",
    ],
)
def test_other_programs_have_no_summary(output):
    assert read(output) is None


def test_the_last_line_needs_no_newline():
    assert read("2 passed, 1 warning in 75.10s (0:01:15)") == counted(2)


def test_a_later_pass_does_not_hide_a_failure():
    summary = read("FAILED t.py::test_add - no\n1 failed in 0.1s\n2 passed in 0.1s\n")
    assert summary == Summary(3, 1, ("t.py::test_add",), ran_no_tests=False)


def test_a_run_that_never_ends_does_not_hide_the_next():
    assert read(PYTEST_START + "Ran 2 tests in 0.1s\n\nFAILED (errors=1)\n").failures == 1


def test_one_module_with_tests_is_enough():
    summary = read("> Task :api:test NO-SOURCE\n> Task :core:test\n")
    assert summary == Summary(None, 0, (), ran_no_tests=False)


def test_runs_that_print_at_the_same_time_are_not_fewer():
    ending = "===== 2 passed in 0.1s =====\n"
    in_turn = read((PYTEST_START + ending) * 2)
    at_once = read(PYTEST_START * 2 + ending * 2)
    assert not has_fewer_tests(in_turn, at_once)
    assert not has_fewer_tests(at_once, in_turn)


def test_packages_whose_lines_are_mixed_are_read_apart():
    summary = read(
        f"a test: {PYTEST_START}b test: {PYTEST_START}"
        "a test: === 1 failed in 0.1s ===\nb test: === 2 passed in 0.1s ===\n"
    )
    assert summary == Summary(3, 1, (), ran_no_tests=False)


def test_go_packages_whose_events_are_mixed_are_all_counted():
    lines = [
        "=== RUN   TestA",
        "=== RUN   TestB",
        "--- PASS: TestA (0.00s)",
        "ok  \\ta\\t0.1s",
        "--- PASS: TestB (0.00s)",
        "ok  \\tb\\t0.1s",
    ]
    assert read("".join(f'{{"Time":"0","Output":"{line}\\n"}}\n' for line in lines)).tests == 2


@pytest.mark.parametrize(
    ("before", "after", "fewer"),
    [
        (counted(2), counted(1), True),
        (counted(2), counted(2), False),
        (counted(2), counted(3), False),
        (counted(2), counted(None), True),
        (counted(2), None, True),
        (counted(0), counted(None), False),
        (counted(None), counted(None), False),
        (counted(None), None, False),
        (None, counted(0), False),
        (None, None, False),
    ],
)
def test_fewer_tests(before, after, fewer):
    assert has_fewer_tests(before, after) is fewer


def test_a_count_that_only_a_failure_prints_does_not_excuse_another_runner():
    before = read("3 passed in 0.1s\n9 tests completed, 1 failed\n")
    assert not has_fewer_tests(before, counted(3))
    assert has_fewer_tests(before, counted(2))


@pytest.mark.parametrize(
    ("failed_name", "bare"),
    [
        ("my tests/test_größe.py::TestA::TestB::test_größe[a::b > c]", "test_größe"),
        ("TestCalc.test_add[1.5]", "test_add"),
        ("test_add (tests.test_calc.Calc)", "test_add"),
        ("calc \u203a add \u203a is Vec::new (or [])", "is Vec::new (or [])"),
        ("src/calc.test.ts > calc > calls Math.abs()", "calls Math.abs()"),
        ("TestAdd/two/three", "TestAdd"),
        ("TestCalcSuite/TestAdd/two", "TestAdd"),
        ("calc::tests::adds", "adds"),
        ("calc::tests::adds::case_1", "adds"),
        ("src/lib.rs - Calc::add (line 3)", "add"),
        ("adds[0](calc.CalcTest)", "adds"),
        ("calc.CalcTest$Inner.adds{int}[2]", "adds"),
        ("CalcTest > Inner > adds()", "adds"),
        ("CalcTest > adds(int) > [1] 2", "adds"),
        ("CalcTest > adds two numbers()", "adds two numbers"),
        ("Small/CalcTest.Adds/0", "Adds"),
        ("./spec/calc_spec.rb[1:2] # Shop::Calc#add adds numbers", "adds numbers"),
        ('Calc.Tests.Adds(text: "a.b")', "Adds"),
        ("adds 1.5 and 2", "adds 1.5 and 2"),
        ("", ""),
    ],
)
def test_a_bare_name_has_no_path_class_or_parameters(failed_name, bare):
    assert bare_test_name(failed_name) == bare


def test_a_line_with_no_end_is_not_kept():
    reader = SummaryReader()
    piece = b"x" * 100_000
    tracemalloc.start()
    for _ in range(100):
        reader.write(piece)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    reader.write(b"\n2 passed in 0.1s\n")
    assert peak < 1_000_000
    assert reader.close() == counted(2)


def test_names_are_limited_and_counts_are_not():
    names = "".join(f"FAILED t.py::test_{number}\n" for number in range(1100))
    summary = read(names + "1100 failed in 1s\n")
    assert len(summary.failed_names) == 1000
    assert summary.failures == 1100


def test_more_runs_than_can_be_nested_are_all_counted():
    assert read("..      [100%]\n" * 50).tests == 100


def test_packages_beyond_the_limit_are_left_out():
    lines = (f"p{number}:test: 1 passed in 0.1s\n" for number in range(300))
    assert read("".join(lines)).tests == 256


CARGO = "running 2 tests\ntest a::zero ... ok\n%s\ntest result: %s; 0 measured\n"
CARGO_FAILS = CARGO % ("test a::add ... FAILED", "FAILED. 1 passed; 1 failed; 0 ignored")
CARGO_PASSES = "ok. 2 passed; 0 failed; 0 ignored"
GO_FAILS = "ok  \tcalc\t0.1s\nFAIL\tcalc/sum\t0.1s\nFAIL\tcalc/cmd [build failed]\n"


@pytest.mark.parametrize(
    ("before", "after", "missing"),
    [
        (CARGO_FAILS, CARGO % ("test moved::add ... ok", CARGO_PASSES), []),
        (CARGO_FAILS, CARGO % ("test a::add ... ignored, later", CARGO_PASSES), ["add"]),
        (CARGO_FAILS, CARGO % ("test a::add - should panic ... ok", CARGO_PASSES), ["add"]),
        (GO_FAILS, "ok  \tcalc\t(cached)\nok  \tcalc/sum\t0.1s\n", []),
        (GO_FAILS, "ok  \tcalc\t0.1s\n", ["calc/sum"]),
        (GO_FAILS, "ok  \tcalc\t0.1s\nok  \tcalc/sum\t0.1s [no tests to run]\n", ["calc/sum"]),
    ],
)
def test_a_listed_failure_must_still_run(before, after, missing):
    summaries = []
    for output in (before, after):
        reader = SummaryReader()
        reader.write(output.encode())
        summaries.append(reader.close())
    assert missing_failures(*summaries) == missing


def test_later_targets_do_not_make_up_for_the_one_at_which_a_run_stopped():
    def cargo(*results):
        reader = SummaryReader()
        for passed, failed in results:
            ending = f"test result: ok. {passed} passed; {failed} failed; 0 ignored"
            reader.write(f"running {passed + failed} tests\n{ending}\n".encode())
        return reader.close()

    assert has_fewer_tests(cargo((4, 1)), cargo((4, 0), (9, 0)))
    assert not has_fewer_tests(cargo((4, 1)), cargo((5, 0), (9, 0)))
    assert not has_fewer_tests(cargo((5, 0)), cargo((4, 0), (1, 0)))
