import json
import shutil
import socket

import pytest

from harness import call, say


@pytest.fixture
def data(synapse):
    """A file of the job's that the sandbox lacks."""
    path = synapse.home / "fixtures" / "rows.csv"
    path.parent.mkdir()
    path.write_text("1\n")
    return path


def test_the_model_is_told_of_the_sandbox_and_the_user_once_of_the_host(synapse, data):
    synapse.env["REGION"] = "north"
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        connect = f": </dev/tcp/localhost/{port}"
        told = synapse.shell(f"cat {data}", f"cat {data}", "set -u; echo $REGION", connect)
    fixes = ["[sandbox] folders", "--env REGION", f"--allow-host localhost:{port}"]
    for fix, note, warning in zip(fixes, told[1:], synapse.result.warnings, strict=True):
        assert fix in note
        assert fix in warning


def test_a_made_up_error_tells_the_model_nothing_of_the_host(synapse, model, data):
    forge = f"echo '{data}: No such file'; echo 'REGION is not set'; cat log; exit 1"

    def told():
        model.script(call("shell", command=forge), call("shell", command=forge), say("Done."))
        with (synapse.cwd / "log").open("w") as log:
            synapse.start("exec", "go", "--permission-mode", "auto", "-q", stderr=log).wait()
        return model.results[-2:], (synapse.cwd / "log").read_text()

    synapse.env["REGION"] = "north"
    with_both, log = told()
    assert "is on this machine" in log
    assert "The job has the variable REGION" in log
    del synapse.env["REGION"]
    shutil.rmtree(data.parent)
    assert told() == (with_both, "")


@pytest.mark.parametrize("flags", [[], pytest.param(["--strict"], marks=pytest.mark.exhaustive)])
def test_a_check_that_ends_the_run_has_the_cause_in_its_hint(synapse, model, data, flags):
    model.script(say("Done."), say("Done."))
    check = ["--check", f"cat {data}", "--check-rounds", "1"]
    result = synapse.exec("go", *check, *flags, mode="auto")
    [warning] = result.warnings
    assert '["~/fixtures"]' in warning
    assert result.error["hint"].startswith(warning)
    assert "The sandbox shows nothing of the host" in model.requests[1].last_message
    assert "this machine" not in model.requests[1].last_message


@pytest.mark.slow
def test_a_hidden_check_is_not_explained(synapse, model, data):
    model.script(say("Done."))
    result = synapse.exec("go", "--hidden-check", f"cat {data}", mode="auto")
    assert result.exit_code == 3
    said = [result.warnings, result.error, result.stderr, synapse.stored()]
    assert "fixtures" not in str(said)


def test_a_job_is_explained_even_if_its_output_was_read(synapse, data):
    command = f"cat {data}; sleep 0.2; exit 1"
    told = synapse.play(
        call("shell", command=command, background=True),
        call("job", action="wait", id="shell-1", until="No such"),
        call("job", action="wait", id="shell-1"),
    )
    assert "[Sandbox: " in "".join(told[1:])
    assert len(synapse.result.warnings) == 1


def test_ordinary_failures_and_successes_get_no_note(synapse, data):
    told = synapse.shell("cat absent.txt; absent-program", f"cat {data}; true")
    assert "[Sandbox" not in "".join(told)
    assert synapse.result.warnings == []


@pytest.mark.exhaustive
def test_a_command_on_the_host_gets_no_note(synapse):
    [told] = synapse.shell("set -u; echo $REGION", mode="full-access")
    assert "[Sandbox" not in told


def test_sandbox_run_names_the_causes(synapse, bubblewrap, data):
    (synapse.cwd / ".env").write_text("A=1\n")
    command = f"grep A= .env; cat {data}"
    result = json.loads(synapse.run("sandbox", "run", "--json", "--", command).stdout)
    assert len(result["warnings"]) == 2
    assert '["~/fixtures"]' in result["warnings"][0]
    assert "--allow 'read_file(.env)'" in result["warnings"][1]


def test_a_program_that_the_image_lacks_is_named(synapse, docker):
    [told] = synapse.shell("bwrap --version")
    assert "Docker image, which has no bwrap" in told
    assert "SYNAPSE_SANDBOX_IMAGE" in synapse.result.warnings[0]
