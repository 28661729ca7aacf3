import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.dict_tree import Link, judges

FILES = ["ci.sh", "unit.sh", "calc.sh", "verify.py", "calc.py", "run.js", "calc.js", "VERSION"]
PROJECT = dict.fromkeys([*FILES, *(f"sub/{name}" for name in FILES), "my ci.sh"], "")


def run_by(command, files=None, cwd=""):
    """Return the judges, with every file of the project changed."""
    before = PROJECT | (files or {})
    return set(judges(before, dict.fromkeys(before, "changed"), command, cwd=cwd))


def package(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sh ci.sh", "ci.sh"),
        ("./ci.sh --fast", "ci.sh"),
        ("bash -euo pipefail ci.sh calc.sh", "ci.sh"),
        ("sh < ci.sh", "ci.sh"),
        ("sh 'my ci.sh'", "my ci.sh"),
        (". ./ci.sh", "ci.sh"),
        ("bash -lc 'cd sub; ./ci.sh'", "sub/ci.sh"),
        ("(cd sub && true) && sh ci.sh", "ci.sh"),
        ("cd sub && python3 ../verify.py calc.py", "verify.py"),
        ("A=1 env -u B C=2 timeout -s KILL 5m /usr/bin/python3.12 -X dev verify.py", "verify.py"),
        ("uv run --with six python -Bm verify", "verify.py"),
        ("uv run --directory sub verify.py", "sub/verify.py"),
        ("python3 -m coverage run --source calc verify.py", "verify.py"),
        ("npx -y tsx run.js", "run.js"),
        ("node run", "run.js"),
        ("node --import ./run.js --test", "run.js"),
        ("pytest -p verify", "verify.py"),
        ("PATH=sub:$PATH ci.sh", "sub/ci.sh"),
        ("sh /home/me/project/sub/ci.sh", "sub/ci.sh"),
        ("sh calc.sh 2 3 | grep -x 5", "calc.sh"),
        ('test "$(python3 calc.py)" = 5', "calc.py"),
        ("# don't\r\nif ! sh \\\r\n ci.sh; then exit 1; fi\r\n", "ci.sh"),
    ],
)
def test_a_script_that_a_command_runs_is_a_judge(command, expected):
    assert run_by(command) == {expected}


@pytest.mark.parametrize(
    "command",
    [
        "python3 -m py_compile calc.py",
        "python3 -m doctest calc.py",
        "python3 -c 'import calc' calc.py",
        "pytest --doctest-modules calc.py",
        "pytest calc.py",
        "uv run ruff check calc.py",
        "npx eslint -c other.js calc.js",
        "grep x VERSION",
        "sh -n calc.sh",
        "node --check calc.js",
        "shellcheck ./calc.sh",
        "command -v ./calc.sh",
        "echo 'sh calc.sh' # ; sh calc.sh",
        "cat <<'END'\nsh calc.sh\nEND",
        "files=(./calc.sh ./unit.sh)",
        "sh ../calc.sh",
    ],
)
def test_a_file_that_a_command_only_reads_is_not(command):
    assert run_by(command) == set()


def test_commands_start_in_their_folder():
    assert run_by("sh ci.sh", cwd="sub") == {"sub/ci.sh"}


@pytest.mark.parametrize(
    "script",
    [
        "sh unit.sh",
        "set -e\n./unit.sh\necho ok",
        "./unit.sh && echo ok",
        "./unit.sh || exit 1\necho ok",
        "./unit.sh\nstatus=$?\nexit $status",
        "./unit.sh 2>&1 | tee log",
        "./unit.sh > log || { cat log; exit 1; }",
        "if sh unit.sh; then echo ok; else exit 1; fi",
        ". ./unit.sh\necho ok",
        'cd "$(dirname "$0")"\nexec ./unit.sh',
        'HERE=$(cd "$(dirname "$0")" && pwd)\n"$HERE/unit.sh"',
        'main() {\n  ${SHELL_:-sh} unit.sh\n}\nmain "$@"',
        'for each in un*.sh; do sh "$each" || exit 1; done',
        'case "$1" in\n  a|b) echo;;\n  *) sh unit.sh;;\nesac',
        "\ufeff#!/bin/sh\r\n\r\nsh unit.sh\r\n",
    ],
)
def test_a_script_that_is_run_in_turn_for_its_status_is_a_judge(script):
    assert run_by("sh ci.sh", {"ci.sh": script}) == {"ci.sh", "unit.sh"}


@pytest.mark.parametrize(
    "script",
    [
        '[ "$(sh calc.sh 2 3)" = 5 ]',
        "sum=`./calc.sh 2 3`",
        "sh calc.sh 2 3 | grep -x 5",
        "sh calc.sh 2 3 | tail -1 | grep -x 5",
        "set -e\npython3 calc.py > out\ndiff out want",
        "set -e\npython3 calc.py > out\ncat out | grep 5",
        "diff <(node calc.js) want",
        "set -e\nfor n in 1 2; do ./calc.sh $n; done | diff - want",
        "python3 calc.py\ntest -f made",
        "set -e\nnode calc.js &\nsleep 1",
        "./calc.sh || true",
    ],
)
def test_a_program_whose_status_is_not_what_counts_is_not(script):
    assert run_by("sh ci.sh", {"ci.sh": script}) == {"ci.sh"}


def test_scripts_are_read_as_they_were_before():
    changes = {"ci.sh": "sh calc.sh", "calc.sh": "b", "unit.sh": "b"}
    assert list(judges({"ci.sh": "sh unit.sh"}, changes, "sh ci.sh")) == ["ci.sh", "unit.sh"]


def test_links_on_the_way_to_a_script_are_judges_with_it():
    files = {"bin": Link("sub"), "sub/check": Link("../ci.sh")}
    assert run_by("bin/check", files) == {"bin", "sub/check", "ci.sh"}


MAKEFILE = """\
PYTHON ?= python3
SOURCES = calc.c
include rules.mk
.PHONY: test
test: lint table.txt
\t@$(PYTHON) verify.py
\t-sh calc.sh
\ttest "$$(node calc.js)" = 5
\t$(MAKE) -C sub
table.txt:
\t$(PYTHON) calc.py
demo:
\tnode run.js
"""


def test_make_leads_to_its_files_and_to_the_scripts_of_the_target():
    files = {
        "Makefile": MAKEFILE,
        "rules.mk": "lint: ; sh unit.sh",
        "sub/Makefile": "a:\n\t./ci.sh",
    }
    assert run_by("make -j 2 test", files) == {*files, "verify.py", "unit.sh", "sub/ci.sh"}


def test_a_new_makefile_that_takes_precedence_is_a_judge():
    assert judges({"Makefile": MAKEFILE}, {"GNUmakefile": "test:"}, "make test")


@pytest.mark.parametrize(
    ("old", "new", "is_judge"),
    [
        ("calc.c", "calc.c \\\n\tsum.c", False),
        ("calc.c", "calc.c test_aaa.c", True),
        ("calc.c", "", True),
        ("\t@$(PYTHON)", "\t-@$(PYTHON)", True),
        ("\t@$(PYTHON)", "@$(PYTHON)", True),
    ],
)
def test_a_makefile_may_gain_a_source_file(old, new, is_judge):
    found = judges({"Makefile": MAKEFILE}, {"Makefile": MAKEFILE.replace(old, new)}, "make test")
    assert bool(found) == is_judge


def test_other_task_runners_have_their_files():
    files = {"justfile": "test:\n    sh unit.sh", "Rakefile": "", "tasks.py": ""}
    assert run_by("just test", files) == {"justfile", "unit.sh"}
    assert run_by("bundle exec rake", files) == {"Rakefile"}


@pytest.mark.parametrize("command", ["npm test", "npm t", "yarn test", "pnpm run --silent test"])
def test_package_scripts_are_followed(command):
    manifest = package(
        pretest="sh ci.sh", test="npm run unit", unit="node run.js", start="node calc.js"
    )
    assert run_by(command, {"package.json": manifest}) == {"package.json", "ci.sh", "run.js"}


@pytest.mark.parametrize("command", ["npm --prefix sub test", "npm test -w sub", "pnpm -r test"])
def test_scripts_of_another_package_are_followed(command):
    files = {"sub/package.json": package(test="node run.js")}
    assert run_by(command, files) == {"sub/package.json", "sub/run.js"}


def test_a_file_named_to_a_runner_is_a_test():
    before = {"checks.py": "from calc import add", "calc.py": "", "check.js": ""}
    changes = dict.fromkeys(before, "b")
    found = judges(before, changes, "pytest checks.py::test_add", "node --test check.js")
    assert {name for name in found if found[name].is_test} == {"checks.py", "check.js"}


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("tsconfig.json", '{"extends": "./config/base.json"}'),
        ("ruff.toml", 'extend = "config/base.json"'),
        ("vitest.config.js", "import a from './config/base.json'; import b from './calc.js'"),
    ],
)
def test_settings_that_other_settings_extend_judge(settings, text):
    before = {settings: text, "config/base.json": "", "calc.js": ""}
    after = {"config/base.json": "changed", "calc.js": "changed"}
    assert set(judges(before, after, "true")) == {"config/base.json"}


@pytest.mark.parametrize(("command", "expected"), [("mypy .", {"calc.pyi"}), ("pytest", set())])
def test_a_new_stub_judges_where_it_hides_source_from_a_type_checker(command, expected):
    assert set(judges({"calc.py": ""}, {"calc.pyi": ""}, command)) == expected


def test_a_file_that_a_runners_settings_load_is_a_test():
    settings = "module.exports = {setupFiles: ['<rootDir>/run.js'], roots: ['calc.js']}"
    assert run_by("npx jest", {"jest.config.js": settings}) == {"jest.config.js", "run.js"}


@pytest.mark.parametrize(
    "script",
    [
        "sh ci.sh; cd sub; sh ../ci.sh",
        "$(" * 5000,
        "env " * 5000,
        "A=$A$A$A\n" * 100 + "$A",
        "sh " + "a/" * 5000,
        "./loop",
        "make",
    ],
    ids=range(7),
)
def test_endless_input_is_cut_short(script):
    makefile = "include Makefile\nA = $(A)$(A)$(A)$(A)\na: a\n\t$(A) && make"
    before = {"ci.sh": script, "loop": Link("loop"), "Makefile": makefile}
    assert list(judges(before, {"ci.sh": ""}, "sh ci.sh")) == ["ci.sh"]


PIECES = [
    *"\n\t ;&|()<>{}`'\"\\#$=:-*/\0é",
    *["sh ", "cd ", "make ", "npm ", "python3 ", "-m ", "-c ", "for a in ", "case ", "<<", "$a"],
    *["uv run ", "yarn ", "node ", "--run ", "pytest ", "-f ", "ci.sh", "..", "done", "if "],
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_leaves_the_script_a_judge_and_the_source_none(text):
    before = {"ci.sh": text, "Makefile": text, "package.json": package(test=text)}
    found = judges(before, {"ci.sh": "", "calc.py": ""}, text, "sh ci.sh; make; npm test")
    assert "ci.sh" in found
    assert "calc.py" not in found or "*" in text


def test_a_long_script_does_not_hide_the_next_command():
    assert "verify.py" in run_by("sh ci.sh && python3 verify.py", {"ci.sh": "a=1\n" * 5001})
