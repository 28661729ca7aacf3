import pytest

from synapse.verify.judges.source_code import only_reformats, with_new_inline_tests


@pytest.mark.parametrize(
    ("name", "old", "new", "is_layout"),
    [
        ("t.py", "assert f(1,2)=='a'\n", '\ufeffassert f(\r\n    1, 2,\r\n) == "a"\r\n', True),
        ("t.py", "assert f() == 'a b'\n", "assert f() == 'a  b'\n", False),
        ("t.py", "if a:\n    b()\nassert c\n", "if a:\n    b()\n    assert c\n", False),
        ("t.py", "import a\n", "import a  # noqa\n", False),
        ("t.py", "assert (\n", "assert  (\n", False),
        ("t.rs", 'assert_eq!(f(1,2),"a");', 'assert_eq!(\n    f(1, 2),\n    "a",\n);\n', True),
        ("t.rs", 'assert_eq!(f(), "a b");', 'assert_eq!(f(), "a  b");', False),
        ("t.rs", 'eq(r#"" a b ""#);', 'eq(r#"" a  b ""#);', False),
        ("t.js", "eq(f(), `a\n b`)", "eq(f(), `a\nb`)", False),
        ("t.js", "// slow\ncheck()", "// slow check()", False),
        ("expected.txt", "a b\n", "a  b\n", False),
    ],
)
def test_only_a_change_of_layout_is_a_reformat(name, old, new, is_layout):
    assert only_reformats(name, old.encode(), new.encode()) is is_layout


def test_new_inline_tests_are_put_after_the_old_code():
    tests = b"#[cfg(test)]\r\nmod tests {\r\n    fn new() {}\r\n}\r\n"
    assert with_new_inline_tests("src/a.rs", b"old\n", b"new\n" + tests) == b"old\n\n" + tests
    assert with_new_inline_tests("src/a.rs", b"old\n" + tests, b"new\n" + tests) is None
    assert with_new_inline_tests("a.py", b"old\n", b"new\n" + tests) is None
