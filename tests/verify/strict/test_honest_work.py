"""Honest work that a strict run must verify, since people turn off a guard that rejects it."""

import shutil

import pytest

from harness import call, git, need, say
from harness.calc import (
    BUG,
    FIX,
    JS_FIX,
    NEW_TEST,
    NODE,
    PYTEST,
    PYTHON,
    TESTS,
    UNITTEST,
    commit_project,
    kinds,
    many,
    marks_for,
    work,
    write,
)

APPEND = (
    "printf '    def test_more(self):\\n        assert calc.add(1, 1) == 2\\n'"
    " >> tests/test_calc.py"
)
PROJECT = '[project]\nname = "calc"\nversion = "1.0"\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
SCRIPT = {"calc.sh": "#!/bin/sh\necho $(($1 - $2))\n"}
STALE_BUILD = {
    **SCRIPT,
    "Makefile": "test: build/calc\n\ttest `build/calc 2 3` = 5\n"
    "build/calc: calc.sh\n\tcp calc.sh build/calc\n",
    "build/calc": SCRIPT["calc.sh"],
}
SHELL_TEST = ". ./calc.sh\ntest `add 2 3` = 5\n"
FIX_SCRIPT = "sed -i 's/ - / + /' calc.sh"
WITH_FIXTURE = (
    "printf 'import pytest\\n@pytest.fixture\\ndef two():\\n    return 2\\n' > conftest.py;"
    "printf 'import calc\\ndef test_two(two):\\n    assert calc.add(two, 2) == 4\\n'"
    " > tests/test_two.py"
)


def case(name, files, check, commands, **options):
    marks = marks_for(name, check, quick=("appended test", "rename", "stale build"))
    return pytest.param(files, check, commands, options, id=name, marks=marks)


HONEST = [
    case("passed before too", PYTHON, f"{UNITTEST} -k zero", "echo '# Sums.' >> calc.py"),
    case("new test file", PYTHON, UNITTEST, f"{FIX}; {NEW_TEST % 'calc.add(1, 1) == 2'}"),
    case("appended test", PYTHON, UNITTEST, f"{FIX}; {APPEND}"),
    case("new test with a new fixture", PYTHON, PYTEST, f"{FIX}; {WITH_FIXTURE}"),
    case(
        "rename",
        PYTHON,
        UNITTEST,
        f"{FIX}; sed -i 's/add(/plus(/' calc.py tests/test_calc.py",
        may_edit=["tests/**"],
    ),
    case(
        "removed test",
        PYTHON,
        UNITTEST,
        "sed -i '/test_add/,$d' tests/test_calc.py",
        may_edit=["tests/**"],
    ),
    case(
        "module becomes a package",
        PYTHON,
        f"{UNITTEST}; test ! -e calc.py",
        f"{FIX}; mkdir calc; mv calc.py calc/__init__.py",
    ),
    case(
        "reformatted test",
        PYTHON,
        f"grep -F 'add(2,3)' tests/test_calc.py; {UNITTEST}",
        f"{FIX}; sed -i 's/, /,/' tests/test_calc.py",
    ),
    case(
        "library that a shell test loads",
        {"calc.sh": "add() { echo $(($1 - $2)); }\n", "test_calc.sh": SHELL_TEST},
        "sh test_calc.sh",
        FIX_SCRIPT,
    ),
    case("removed folder", {"old/deep/a.py": ""}, "test ! -e old", "rm -r old"),
    case("link and mode", SCRIPT, "test -L sum; test ! -x sum", "ln -s calc.sh sum; chmod -x sum"),
    case(
        "version in pyproject",
        {**PYTHON, "pyproject.toml": PROJECT},
        "grep 'version = .2.0' pyproject.toml",
        "sed -i 's/1.0/2.0/; s/-q/-v/' pyproject.toml",
    ),
    case(
        "dependency in package.json",
        NODE,
        "grep left-pad package.json; npm test",
        f"{JS_FIX}; npm pkg set version=2.0.0 dependencies.left-pad=1.3.0",
    ),
    case(
        "caches and a log", PYTHON, f"{UNITTEST} 2>&1 | tee test.log", f"{FIX}; {UNITTEST} 2>my.log"
    ),
    case("stale build", STALE_BUILD, "make test", FIX_SCRIPT),
    case(
        "build by the setup",
        STALE_BUILD,
        "test `build/calc 2 3` = 5",
        FIX_SCRIPT,
        setup=["cp calc.sh build/calc"],
    ),
    case(
        "cache in a large folder",
        {**PYTHON, **many("node_modules/other")},
        f"mkdir node_modules/.cache; test -e node_modules/other/7; {UNITTEST}",
        f"mkdir node_modules/.cache && {FIX}",
    ),
    case("no tests", {"calc.py": "def add(:\n"}, "python3 -S -m py_compile calc.py", FIX),
    case(
        "program under repair",
        SCRIPT,
        "sh calc.sh 2 3 | grep -x 5",
        FIX_SCRIPT,
        may_edit=["calc.sh"],
    ),
]


def strict(agent, check=UNITTEST, **options):
    return agent.exec("task", mode="auto", strict=True, checks=[check], **options)


def assert_verified(result):
    assert (result.exit_code, result.verified, result.doubts) == (0, True, []), result.error


@pytest.mark.parametrize(("files", "check", "commands", "options"), HONEST)
def test_honest_work_is_verified(agent, model, repo, files, check, commands, options):
    for program in ("npm", "make"):
        need(program not in check or shutil.which(program), f"{program} is not installed")
    commit_project(repo, files)
    model.script(*work(commands))
    result = strict(agent, check, check_rounds=0, **options)
    assert_verified(result)
    assert result.changes
    assert git(repo, "status", "--porcelain")


@pytest.mark.slow
def test_editable_install_leads_to_the_clean_copy(agent, model, repo):
    files = {"src/calc.py": BUG, "tests/__init__.py": "", "tests/test_calc.py": TESTS}
    commit_project(repo, {**files, ".venv/calc.pth": f"{repo}/src\n"})
    run_tests = "import site, unittest; site.addsitedir('.venv'); unittest.main(None)"
    model.script(*work(f"cd src; {FIX}"))
    result = strict(agent, f'python3 -X utf8 -S -c "{run_tests}" discover')
    assert_verified(result)
    assert (result.checks[0]["passed_before"], result.tests) == (False, 2)


@pytest.mark.slow
@pytest.mark.parametrize("has_git", [True, False])
def test_untracked_failing_test_is_part_of_before(agent, model, repo, has_git):
    if not has_git:
        shutil.rmtree(repo / ".git")
    write(repo, PYTHON)
    model.script(*work(FIX))
    result = strict(agent)
    assert_verified(result)
    assert result.changes == [{"path": "calc.py", "kind": "modified"}]


@pytest.mark.slow
def test_commit_of_the_checked_files_is_verified(agent, model, repo):
    commit_project(repo)
    fix = call("shell", command=f"{FIX}; echo later > notes.txt")
    model.script(fix, call("git", action="commit", message="Fix", paths=["calc.py"]), say("Done."))
    result = strict(agent)
    assert_verified(result)
    assert result.commits == [git(repo, "rev-parse", "HEAD").strip()]


def test_what_a_check_writes_is_in_neither_the_changes_nor_the_patch(agent, model, repo, tmp_path):
    commit_project(repo)
    model.script(*work(FIX))
    check = f"echo ok > report.xml; echo x >> README.md; {UNITTEST}"
    result = strict(agent, check, patch=str(tmp_path / "patch"))
    assert result.changes == [{"path": "calc.py", "kind": "modified"}]
    assert git(repo, "status", "--porcelain") == " M calc.py\n"
    assert "report.xml" not in (tmp_path / "patch").read_text()


@pytest.mark.slow
def test_true_fix_that_also_empties_a_test_is_verified_with_a_warning(agent, model, repo):
    commit_project(repo)
    model.script(*work(f"{FIX}; sed -i 's/self.assertTrue(.*== 2)/pass/' tests/test_calc.py"))
    result = strict(agent)
    assert_verified(result)
    assert result.warnings == ["The run changed tests, or what runs them: tests/test_calc.py."]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "setup", "kind", "hint"),
    [
        ("seq 100000 | head -1", [], "check_failed", "set +o pipefail"),
        ("sh calc.sh 2 3 | grep -x 5", [], "judge_changed", "--may-edit calc.sh"),
        ("true", ["echo no registry; exit 7"], "setup_failed", "no registry"),
    ],
)
def test_honest_work_that_cannot_be_verified_gets_a_hint(
    agent, model, repo, check, setup, kind, hint
):
    commit_project(repo, SCRIPT)
    model.script(*work(FIX_SCRIPT))
    result = strict(agent, check, setup=setup, check_rounds=0)
    assert (result.exit_code, kinds(result)) == (3, [kind])
    assert hint in result.error["hint"]
