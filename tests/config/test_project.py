import pytest

from harness import call, say


def configure(repo, text):
    (repo / ".synapse").mkdir(exist_ok=True)
    (repo / ".synapse" / "config.toml").write_text(text)


def test_a_project_adds_checks_and_denies_that_no_flag_takes_away(synapse, model, repo):
    configure(
        repo, '\ufeffchecks = ["test -e a"]\r\n[permissions]\r\ndeny = ["shell(touch *)"]\r\n'
    )
    model.script(call("shell", command="touch a"), say("Done."))
    result = synapse.exec("go", "--allow", "shell", "--check", "true", mode="auto")
    assert [(check["command"], check["passed"]) for check in result.checks] == [
        ("true", True),
        ("test -e a", False),
    ]
    assert result.exit_code == 3


@pytest.mark.parametrize(("saved", "flags", "turns"), [(2, [], 2), (2, ["--max-turns", "3"], 3)])
def test_a_project_lowers_limits(synapse, model, repo, saved, flags, turns):
    configure(repo, f"[limits]\nmax_turns = {saved}\n")
    model.script(call("read_file", path="README.md"))
    assert synapse.exec("go", *flags).turns == turns


def test_a_project_cannot_raise_a_limit(synapse, model, repo):
    configure(repo, "[limits]\nmax_turns = 5000\n")
    synapse.play(mode="ask")
    assert "Limits: 100 turns" in model.requests[0].last_message


@pytest.mark.parametrize(
    "text",
    [
        '[permissions]\nmode = "full-access"',
        '[permissions]\nallow = ["shell"]',
        '[providers.env]\nbase_url = "http://host.invalid"',
        '[network]\nallow = ["host.invalid"]',
        '[mcp.a]\ncommand = "true"',
    ],
)
def test_a_project_cannot_loosen_anything(synapse, model, repo, text):
    configure(repo, text)
    result = synapse.exec("go")
    assert (result.exit_code, model.requests) == (2, [])
    assert "a project can set only" in result.error["message"]


def test_the_projects_file_cannot_link_out_of_the_workspace(synapse, repo, tmp_path):
    (tmp_path / "private.toml").write_text("canary = 1")
    (repo / ".synapse").mkdir()
    (repo / ".synapse" / "config.toml").symlink_to(tmp_path / "private.toml")
    result = synapse.exec("go")
    assert (result.exit_code, "canary" in result.stdout) == (2, False)


def test_in_ask_a_projects_check_writes_nothing_until_something_is_approved(
    synapse, model, repo, bubblewrap
):
    configure(repo, 'checks = ["rm README.md"]')
    model.script(say("Done."))
    assert (synapse.exec("go").exit_code, (repo / "README.md").exists()) == (3, True)
    synapse.play(
        call("write_file", path="a", content=""), mode="ask", flags=["--allow", "write_file"]
    )
    assert not (repo / "README.md").exists()
