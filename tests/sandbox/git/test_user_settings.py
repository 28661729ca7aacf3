"""git in a sandbox gives what the user's git gives."""

import pytest

from harness import call

OK = "[exit code 0]"
AS_ANOTHER_USER = "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status --short"


def configure(synapse, scope, key, value):
    """Set one of git's settings, outside the repository."""
    if scope == "variables":
        names = ("GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_0")
        synapse.env |= dict(zip(names, ("1", key, value), strict=True))
        return
    file = synapse.home / ".gitconfig"
    if scope == "system":
        file = synapse.home / "system"
        synapse.env["GIT_CONFIG_SYSTEM"] = str(file)
    section, _, name = key.rpartition(".")
    with file.open("a") as config:
        config.write(f"[{section}]\n{name} = {value}\n")


def in_shell_and_check(synapse, command):
    """Return what the command prints in the shell, once it has passed as a check too."""
    [told] = synapse.play(call("shell", command=command), flags=["--check", command])
    assert synapse.result.exit_code == 0
    return told


@pytest.mark.parametrize(
    "scope",
    ["variables", *(pytest.param(s, marks=pytest.mark.exhaustive) for s in ("global", "system"))],
)
def test_a_safe_directory_of_the_job_is_one_inside(synapse, repo, backend, scope):
    configure(synapse, scope, "safe.directory", str(repo))
    assert in_shell_and_check(synapse, AS_ANOTHER_USER) == OK
