"""`synapse fix` on small projects that real toolchains have set up outside the sandbox.

A normal run does not collect this file. To install the toolchains and run it:

    sh scripts/toolchains.sh -k bubblewrap
    sudo sh scripts/engine.sh sh scripts/toolchains.sh -k docker

The set-up steps download from PyPI and npm. Other dependencies come from a server of the test's.
"""

import pytest

from harness import call, say
from toolchains.image import toolchain_image
from toolchains.job import Job
from toolchains.project import NAMES, Project

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(params=NAMES)
def project(request):
    return Project.load(request.param)


@pytest.fixture
def job(request, project, synapse, tmp_path, backend):
    if backend == "docker":
        synapse.env["SYNAPSE_SANDBOX_IMAGE"] = toolchain_image(request.getfixturevalue("docker"))
    with Job(project, synapse, tmp_path) as job:
        job.set_up()
        yield job


def test_fix_repairs_a_project_that_the_job_set_up(project, job, synapse, model):
    failed = job.run(project.check)
    assert failed.code != 0, failed.output
    assert project.symptom in failed.output, failed.output
    caches = job.home_files()
    assert set(project.caches) <= set(caches)

    edit = call("edit_file", **project.fix)
    check = call("shell", command=project.check, timeout=600)
    model.script(edit, check, say("Fixed."))
    result = synapse.exec("--check", project.check, *job.flags, command="fix")

    assert model.requests, result.stdout
    task = model.requests[0].last_message
    assert project.symptom in task, f"The check fails for another reason inside:\n{task}"
    shell_output = model.results[1]
    assert project.success in shell_output, shell_output
    assert result.verified, result.stdout
    assert (result.exit_code, result.denials) == (0, [])
    assert job.home_files() == caches
    assert job.changed_files() == [project.fix["path"]]

    passed = job.run(project.check)
    assert passed.code == 0, passed.output
    assert project.success in passed.output
