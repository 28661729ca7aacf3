"""The main job, on a project that others wrote, with its own venv and test suite."""

import hashlib
import json
import shlex
import subprocess
import sys
import tarfile

import pytest

from harness import call, say

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bubblewrap")]

SDIST = "inflection-0.5.1"
SHA256 = "1a29730d366e996aaacffb2f1f1cb9593dc38e2ddd30c91250c6dde09ea9b417"
GOOD, BAD = "if number % 100 in (11, 12, 13):", "if number % 100 in (11, 12):"
JOB = (
    'pytest 2>&1 | {synapse} exec "make these tests pass" --permission-mode auto'
    ' --check "pytest -q" --json'
)


@pytest.fixture
def source(tmp_path, synapse):
    """The project's one module, with a bug put in and the project's venv activated."""
    project = tmp_path / SDIST
    subprocess.run(
        ["uv", "venv", "-q", "--seed", "-p", sys.executable, project / ".venv"], check=True
    )
    pip = [project / ".venv/bin/python", "-m", "pip", "-q"]
    subprocess.run(["uv", "pip", "install", "-q", "-p", pip[0], "pytest", "setuptools"], check=True)
    only_source = ["--no-deps", "--no-binary", "inflection", "--no-build-isolation"]
    subprocess.run(
        [*pip, "download", *only_source, "-d", tmp_path, "inflection==0.5.1"], check=True
    )
    archive = tmp_path / f"{SDIST}.tar.gz"
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == SHA256
    with tarfile.open(archive) as files:
        files.extractall(tmp_path)
    source = project / "inflection" / "__init__.py"
    source.write_text(source.read_text().replace(GOOD, BAD))

    job = JOB.format(synapse=shlex.join(synapse.command))
    synapse.command = ["bash", "-c", f". .venv/bin/activate; {job}"]
    synapse.cwd = project
    return source


def test_a_bug_is_found_repaired_and_verified(synapse, model, source):
    model.script(
        call("grep", pattern="def ordinal\\("),
        call("read_file", path="inflection/__init__.py", offset=220, limit=15),
        call("edit_file", path="inflection/__init__.py", old_string=BAD, new_string=GOOD),
        call("shell", command="pytest -q | tail -n 1; which pytest"),
        say("13 now takes 'th'."),
    )
    ran = synapse.run()
    result = json.loads(ran.stdout)
    assert (ran.code, result["status"], result["sandbox"]) == (0, "completed", "bubblewrap")
    assert "FAILED test_inflection.py::test_ordinal" in model.requests[0].last_message
    assert "inflection/__init__.py:" in model.results[0]
    assert BAD in model.results[1]
    assert " passed" in model.results[3]
    assert f"{synapse.cwd}/.venv/bin/pytest" in model.results[3]
    assert result["checks"] == [
        {
            "command": "pytest -q",
            "passed": True,
            "exit_code": 0,
            "passed_before": None,
            "hidden": False,
        }
    ]
    assert result["changes"] == [{"path": "inflection/__init__.py", "kind": "modified"}]
    assert GOOD in source.read_text()


@pytest.mark.exhaustive
def test_a_model_that_only_claims_success_exits_3(synapse, model, source):
    model.script(say("All tests pass now."))
    ran = synapse.run()
    result = json.loads(ran.stdout)
    assert (ran.code, result["status"], result["turns"]) == (3, "unverified", 4)
    assert result["checks"] == [
        {
            "command": "pytest -q",
            "passed": False,
            "exit_code": 1,
            "passed_before": None,
            "hidden": False,
        }
    ]
    assert "FAILED test_inflection.py::test_ordinal" in model.requests[1].last_message
