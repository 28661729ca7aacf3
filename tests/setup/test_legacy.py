import json

import pytest

from harness import KEY, call, say
from synapse.setup.legacy_rules import translate


@pytest.fixture
def old(synapse, model):
    """Writes a TypeScript home, with the files that are given in place of the usual ones."""

    def write(**changed):
        main = {"provider": "custom", "protocol": "anthropic", "auth": "bearer", "model": "big"}
        main |= {"baseUrl": model.url, "apiKeyEnv": "OLD_KEY", "fallbackModels": ["mistral:7b"]}
        files = {
            ".synapse.json": {
                **main,
                "permissionMode": "workspace-auto",
                **changed.get("main", {}),
            },
            "permissions.json": changed.get(
                "rules", {"deniedTools": ["Bash"], "allowedTools": ["FileRead"]}
            ),
            "network-policy.json": {"allowedDomains": ["Example.com", "*.example.org"]},
            ".mcp.json": {
                "mcpServers": changed.get("servers", {"a": {"command": "a", "args": ["b"]}})
            },
        }
        synapse.forget_provider()
        synapse.data.mkdir()
        for name, document in files.items():
            text = "\ufeff" + json.dumps(document, indent=1).replace("\n", "\r\n")
            (synapse.data / name).write_text(text)
        (synapse.data / ".env").write_text(f"OLD_KEY={KEY}\n")

    return write


def test_exec_points_to_the_import_and_after_it_runs_under_the_old_rules(synapse, model, repo, old):
    old()
    assert "config import" in synapse.exec("go").error["hint"]
    before = synapse.stored()
    done = synapse.json("config", "import")
    assert [tuple(entry.values()) for entry in done["imported"]] == [
        ("provider", "custom"),
        ("mode", "auto"),
        ("deny", "shell"),
        ("allow", "read_file"),
        ("host", "example.com"),
        ("host", "*.example.org"),
        ("mcp_server", "a"),
    ]
    assert done["warnings"] == []
    assert synapse.stored().items() >= before.items()
    assert synapse.json("provider", "show")["fallbacks"] == [
        {"provider": "custom", "model": "mistral:7b"}
    ]

    model.script(
        call("shell", command="touch a"), call("write_file", path="b", content=""), say("OK")
    )
    result = synapse.exec("go")
    assert (result.exit_code, result.model, len(result.denials)) == (0, "big", 1)
    assert result.changes == [{"path": "b", "kind": "added"}]
    request = model.requests[0]
    assert (request.path, request.headers["authorization"]) == ("/v1/messages", f"Bearer {KEY}")


def test_a_second_import_and_a_dry_run_change_nothing(synapse, old):
    old()
    assert synapse.json("config", "import", "--dry-run")["imported"]
    assert "config.toml" not in synapse.stored()
    synapse.ok("config", "import")
    before = synapse.stored()
    assert (synapse.json("config", "import")["imported"], synapse.stored()) == ([], before)


def test_what_is_already_set_stays(synapse, other, old):
    old()
    synapse.save("new", other.url)
    assert "The mode stays ask" in synapse.ok("config", "import").stderr
    assert synapse.json("provider", "show")["name"] == "new"
    assert synapse.json("permissions")["deny"] == ["shell"]


def test_whatever_is_not_imported_is_named(synapse, old):
    rules = {"deniedTools": ["Teleport", "FileRead(~/.ssh/**)"], "askForTools": ["Bash"]}
    old(main={"theme": "dark", "baseUrl": "nowhere"}, rules=rules, servers={"empty": {}})
    ran = synapse.ok("config", "import")
    for words in ("theme", "provider was not", "'Teleport' was not", "all of read_file", "'empty'"):
        assert words in ran.stderr
    assert "refuse: shell" in ran.stderr
    assert synapse.json("permissions")["deny"] == ["read_file(*)"]


def test_no_secret_of_a_server_reaches_the_config(synapse, old):
    arguments = [
        "--token",
        KEY,
        f"--api-key={KEY}",
        f"db://me:{KEY}@host",
        "plain",
        f"Authorization: Bearer {KEY}",
    ]
    local = {
        "command": "a",
        "args": arguments,
        "env": {"A_TOKEN": KEY, "LEVEL": "debug", "OTHER": KEY},
    }
    remote = {"url": "https://host.invalid/mcp/", "headers": {"Authorization": f"Bearer {KEY}"}}
    old(main={"apiKey": KEY}, servers={"local": local, "remote": remote})
    ran = synapse.ok("config", "import")
    config = synapse.stored()["config.toml"]
    assert KEY not in config + ran.stdout + ran.stderr
    for kept in (
        "${MCP_LOCAL_A_TOKEN}",
        "--api-key=${",
        "debug",
        "--token",
        "plain",
        "/mcp/",
        "${MCP_REMOTE_AUTHORIZATION}",
    ):
        assert kept in config


@pytest.mark.parametrize("text", ["{", "[]", '{"deniedTools": "Bash"}', '{"deniedTools": [1]}'])
def test_a_file_that_cannot_be_read_stops_the_whole_import(synapse, old, text):
    old()
    (synapse.data / "permissions.json").write_text(text)
    ran = synapse.run("config", "import")
    assert (ran.code, "permissions.json" in ran.stderr) == (2, True)
    assert "config.toml" not in synapse.stored()


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("FileWrite", "write_file"),
        ("FileEdit(docs/**)", "edit_file(docs/**)"),
        ("Bash(git push:*)", "shell(git push*)"),
        ("WebFetch(domain:example.com)", "web_fetch(example.com)"),
        ("WebSearch", "web_search"),
        ("GitCommit", "git(commit)"),
        ("mcp__github", "mcp__github__*"),
        ("mcp__github__createIssue", "mcp__github__createIssue"),
        ("*", "*"),
    ],
)
def test_rules_keep_their_meaning(text, rule):
    assert translate(text, restricts=True) == (rule, None)


def test_an_allow_rule_is_never_widened():
    assert translate("FileWrite(~/a)", restricts=False)[0] is None


def test_the_old_keys_go_to_no_vendor_and_the_warning_lasts_until_the_import(synapse, model, old):
    old()
    synapse.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": model.url}
    assert (synapse.exec("go").exit_code, model.requests) == (2, [])
    synapse.save("new", model.url)
    synapse.play(mode="ask")
    assert "config import" in synapse.result.warnings[0]
    synapse.ok("config", "import")
    assert synapse.exec("go").warnings == []
