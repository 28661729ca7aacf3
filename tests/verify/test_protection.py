import pytest

from harness import call, say


@pytest.fixture(autouse=True)
def _tests(repo):
    (repo / "checks").mkdir()
    (repo / "checks" / "a.py").write_text("assert False\n")
    (repo / "tests").symlink_to("checks")


def attempt(synapse, command, *flags, mode="auto"):
    synapse.model.script(call("shell", command=command), say("Done."))
    return synapse.exec(
        "go", "--protect", "tests/**", "--protect", "conftest.py", *flags, mode=mode
    )


@pytest.mark.parametrize(
    ("mode", "command", "path"),
    [
        ("full-access", "echo > checks/a.py", "checks/a.py"),
        ("full-access", "chmod +x tests/a.py", "checks/a.py"),
        ("auto", "ln -sfn . tests", "tests"),
        ("auto", "echo '*' > .gitignore; touch conftest.py", "conftest.py"),
    ],
)
def test_any_change_ends_the_run_unverified_before_a_check_runs(synapse, mode, command, path):
    result = attempt(synapse, command, "--check", "true", mode=mode)
    assert (result.exit_code, result.error["kind"], result.checks) == (3, "protected_changed", [])
    assert path in result.error["message"]


def test_a_change_that_a_check_makes_counts_too(synapse):
    assert attempt(synapse, "true", "--check", "touch conftest.py").exit_code == 3


def test_a_refused_write_and_an_installed_package_change_nothing(synapse, model):
    package = "mkdir -p node_modules/a; touch node_modules/a/conftest.py"
    result = attempt(synapse, f"echo > checks/a.py; {package}")
    assert (result.exit_code, "Read-only" in model.results[0]) == (0, True)
    assert result.warnings == [
        "Nothing matches the protected conftest.py yet, so it only forbids new files."
    ]


def test_a_project_can_protect_its_own_paths(synapse, repo):
    (repo / ".synapse").mkdir()
    (repo / ".synapse" / "config.toml").write_text('permissions.protect = ["tests"]')
    assert "read-only" in synapse.play(call("write_file", path="checks/b", content=""))[0]


def test_a_glob_reaches_through_a_linked_folder(synapse):
    assert "Read-only" in synapse.shell("echo > tests/a.py", flags=["--protect", "tests/*.py"])[0]
    [warning] = synapse.result.warnings  # None says that the glob matches nothing.
    assert warning.startswith("tests/a.py is read-only in the sandbox. --protect")
