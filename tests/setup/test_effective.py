from harness import KEY


def test_each_value_is_shown_with_its_source_and_no_key(synapse, model, repo):
    synapse.forget_provider()
    synapse.save("work", model.url, "--api-key-env", "WORK_KEY", "--header", f"X-Token={KEY}")
    synapse.ok("permissions", "deny", "glob")
    (repo / ".synapse").mkdir()
    (repo / ".synapse" / "config.toml").write_text('permissions.deny = ["grep"]')
    synapse.env |= {"WORK_KEY": KEY, "SYNAPSE_MODEL": "other", "SYNAPSE_RETRIES": "1"}
    rows = [tuple(row.values()) for row in synapse.json("config", "show")["settings"]]
    for row in [
        ("provider", "work", "config.toml"),
        ("base_url", model.url, "config.toml"),
        ("model", "other", "$SYNAPSE_MODEL"),
        ("key", "[hidden]", "$WORK_KEY"),
        ("context_window", 128_000, "default"),
        ("retries", 1, "$SYNAPSE_RETRIES"),
        ("permissions.mode", "ask", "default"),
        ("permissions.deny", ["glob"], "config.toml"),
        ("permissions.deny", ["grep"], ".synapse/config.toml"),
    ]:
        assert row in rows
    assert KEY not in str(rows) + synapse.ok("config", "show").stdout


def test_without_a_provider_the_rest_is_still_shown(synapse):
    synapse.forget_provider()
    ran = synapse.ok("config", "show")
    assert "permissions.mode" in ran.stdout
    assert "No model provider" in ran.stderr
