"""What one task of a batch or a server may ask of a strict run."""

from dataclasses import replace

import pytest

from harness.calc import write
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.modes import Mode
from synapse.runtime.options import RunOptions
from synapse.serve.tasks import TaskSpec


@pytest.fixture
def options_of(synapse, repo):
    env = replace(ProcessEnv.current(), variables=synapse.env, cwd=repo, data_dir=synapse.data)

    def options_of(server, **fields):
        return TaskSpec(prompt="go", **fields).run_options(env, server)

    return options_of


@pytest.mark.parametrize(
    ("server", "attempts", "turns"),
    [
        (RunOptions(attempts=2, max_turns=30), 2, 30),
        (RunOptions(escalate=["a", "b"], max_turns=30), 3, 30),
        (RunOptions(max_turns=30), 5, 6),
        (RunOptions(max_turns=2), 2, 1),
    ],
)
def test_attempts_stay_within_the_servers_limits(options_of, server, attempts, turns):
    options = options_of(server, attempts=5, max_turns=1000)
    assert (options.attempts, options.max_turns) == (attempts, turns)


def test_a_setup_is_decided_like_a_check(options_of):
    server = RunOptions(mode=Mode.AUTO, deny=["shell(make*)"])
    assert options_of(server, setup=["npm ci"]).setup == ("npm ci",)
    for refusing in (server, RunOptions(mode=Mode.ASK)):
        with pytest.raises(InvalidError, match="The setup 'make' is not"):
            options_of(refusing, setup=["make"])


def test_may_edit_is_refused_once_a_config_file_is_strict(options_of, repo):
    assert options_of(RunOptions(), strict=True, may_edit=["tests"]).may_edit == ("tests",)
    write(repo, {".synapse/config.toml": "strict = true"})
    with pytest.raises(InvalidError, match="strict"):
        options_of(RunOptions(), may_edit=["tests"])
