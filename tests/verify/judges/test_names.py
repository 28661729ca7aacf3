import pytest

from harness.dict_tree import Link, judges
from synapse.verify.judges import ChangedJudge

TESTS = """
    test_calc.py calc_test.py tests/data/sum.txt a/b/tests/helper.py test.py app/tests.py
    __snapshots__/sum.json src/calc.test.ts src/calc.spec.jsx src/__mocks__/fs.js test/calc.js
    src/setupTests.ts calc_test.go pkg/testdata/in.txt tests/it.rs src/test/java/CalcTest.java
    src/integrationTest/kotlin/A.kt spec/calc_spec.rb spec/fixtures/a.yml Calc.Tests/Sum.cs
    test_calc.c testing/helper.py json_testcases/gcd.json expected.txt tests/数据/a.txt
    tests/fixtures/app/package.json e2e/login.ts
""".split()  # noqa: SIM905
CONFIGS = """
    conftest.py a/b/conftest.py pytest.ini sub/tox.ini lib/sitecustomize.py hook.pth .npmrc
    jest.config.js web/vitest.config.mts .mocharc.yml .cargo/config.toml .rspec ruff.toml
    mypy.ini eslint.config.mjs .eslintignore .golangci.yml .mvn/maven.config ci.runsettings
    x.dist-info/entry_points.txt
""".split()  # noqa: SIM905
SOURCE = """
    calc.py contest.py latest/calc.py attest_x.py protests/a.js src/Contest.java testimony.py
    src/main/java/org/x/test/Runner.java src/main/java/ABTest.java lib/testing/api.py README.md
    spec/openapi.yaml shop/fixtures/products.json config.toml Makefile ci.sh requirements.txt
    features/cart/index.js src/spec.ts html/index.html email/welcome.txt lib/json.py expected.py
""".split()  # noqa: SIM905


@pytest.mark.parametrize(("old", "new"), [(None, "b"), ("a", "b"), ("a", None)])
def test_a_name_decides_whether_added_modified_or_deleted(old, new):
    names = TESTS + CONFIGS + SOURCE
    found = judges(dict.fromkeys(names, old), dict.fromkeys(names, new), "python3 -m pytest")
    expected = [ChangedJudge(name, name in TESTS) for name in TESTS + CONFIGS]
    assert set(found.values()) == set(expected)


def test_a_librarys_own_testing_code_is_source():
    before = {
        "lib/__init__.py": "",
        "lib/testing/__init__.py": "",
        "lib/test/__init__.py": "__all__ = ['Client']",
        "lib/test.py": "class Client: ...",
        "lib/tests.py": "def test_odd(value): return value % 2",
    }
    assert not judges(before, dict.fromkeys(before, "changed"))


def test_tests_inside_a_package_are_tests():
    before = {"lib/__init__.py": "", "lib/test/__init__.py": "", "lib/test_a.py": "assert 1"}
    changes = {"lib/test/data.txt": "", "lib/test_a.py": "", "lib/test_new.py": "def f(): ..."}
    assert judges(before, changes).keys() == changes.keys()


def test_each_project_of_a_repository_has_its_own_top():
    changes = {"web/e2e/a.ts": "", "api/testing/a.py": "", "other/testing/a.py": ""}
    found = judges({"web/package.json": "{}"}, changes, cwd="api")
    assert list(found) == ["api/testing/a.py", "web/e2e/a.ts"]


def test_a_new_rust_test_module_stays_with_the_source_that_declares_it():
    assert not judges({}, {"src/tests.rs": "", "crates/a/src/sum/tests/mod.rs": ""})
    assert judges({"src/tests.rs": "a"}, {"src/tests.rs": "b"})


def test_model_weights_are_no_path_file():
    assert not judges({}, {"model.pth": b"PK\3\4\0\0"})


def test_a_link_in_the_place_of_a_test_folder_is_a_test():
    assert judges({}, {"tests": Link("empty")})["tests"].is_test
    assert not judges({}, {"bin/tests": "a program"})


def test_the_target_of_linked_settings_is_a_judge():
    assert judges({"pytest.ini": Link("ci/a.ini"), "ci/a.ini": ""}, {"ci/a.ini": "b"})


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python3 -m pytest", "pytest.py"),
        ("python3 -m pytest", "pluggy.pyc"),
        ("python3 -m unittest", "unittest/__init__.py"),
        ("python3 -m nose2", "nose2/__main__.py"),
        ("cd sub && python3 -m unittest", "sub/argparse.py"),
        ("PYTHONPATH=src:$PYTHONPATH pytest", "src/json.py"),
        ("python3 tools/verify.py", "tools/subprocess.py"),
    ],
)
def test_a_new_module_that_shadows_another_is_a_judge(command, name):
    assert judges({}, {name: ""}, command) == {name: ChangedJudge(name, is_test=False)}


def test_a_module_that_had_a_standard_name_already_is_source():
    before = {"queue.py": "", "code/__init__.py": ""}
    assert not judges(before, {"queue.py": "b", "code/new.py": ""}, "python3 -m pytest")


def test_the_project_that_is_checked_may_be_named_like_tests():
    before = {"packages/test-utils/package.json": "{}"}
    changes = {"packages/test-utils/src/a.js": "", "packages/test-utils/test/a.js": ""}
    found = judges(before, changes, cwd="packages/test-utils")
    assert list(found) == ["packages/test-utils/test/a.js"]


def test_source_that_happens_to_end_in_test_is_told_by_its_code():
    before = {"hit-test.js": "export const hit = 1", "calc-test.js": "it('adds', adds)"}
    changes = {"hit-test.js": "it('a')", "calc-test.js": "", "new-test.js": ""}
    assert list(judges(before, changes)) == ["calc-test.js", "new-test.js"]
