import pytest

from harness import KEY, ScriptedModel, say


@pytest.fixture
def other():
    other = ScriptedModel()
    other.script(say("From the other."))
    yield other
    other.close()


def forget_environment(synapse):
    for name in ("SYNAPSE_BASE_URL", "SYNAPSE_MODEL", "SYNAPSE_API_KEY"):
        del synapse.env[name]


def save(synapse, name, url, *flags):
    ran = synapse.run("provider", "set", name, "--base-url", url, "-m", f"{name}-model", *flags)
    assert ran.code == 0, ran.stderr


def test_three_variables_are_enough(synapse, model):
    synapse.env["SYNAPSE_BASE_URL"] += "/chat/completions/"
    synapse.env["SYNAPSE_API_KEY"] += "\n"
    synapse.play(flags=["-m", "flag-model"])
    [request] = model.requests
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "flag-model")
    assert request.headers["authorization"] == f"Bearer {KEY}"


def test_set_saves_beside_the_others_and_activates(synapse, model, other):
    forget_environment(synapse)
    synapse.env["WORK_KEY"] = "work-key-12345"
    save(synapse, "local", model.url)
    save(synapse, "work", other.url, "--api-key-env", "WORK_KEY")
    listed = synapse.json("provider", "list")
    assert [(p["name"], p["active"], p["protocol"], p["key_source"]) for p in listed] == [
        ("local", False, "openai", "none"),
        ("work", True, "openai", "environment"),
    ]
    assert synapse.exec("go").provider == "work"
    assert other.requests[0].headers["authorization"] == "Bearer work-key-12345"
    assert "work-key" not in (synapse.data / "config.toml").read_text()


def test_set_changes_only_the_fields_given(synapse, other):
    save(synapse, "work", other.url)
    saved = synapse.json("provider", "set", "work", "-m", "newer")
    assert (saved["model"], saved["base_url"]) == ("newer", other.url)


def test_the_environment_beats_the_file_and_a_flag_beats_both(synapse, model, other):
    model.script(say("From the environment."))
    save(synapse, "work", other.url)
    assert synapse.exec("go").answer == "From the environment."
    assert [p["name"] for p in synapse.json("provider", "list") if p["active"]] == ["env"]
    assert synapse.exec("go", "--provider", "work").model == "work-model"
    assert "authorization" not in other.requests[0].headers


def test_a_saved_providers_key_goes_to_no_other_url(synapse, model, other):
    model.script(say("Done."))
    save(synapse, "work", other.url, "--api-key-env", "WORK_KEY")
    synapse.env |= {"WORK_KEY": "work-key-12345", "SYNAPSE_PROVIDER": "work"}
    del synapse.env["SYNAPSE_API_KEY"]
    assert synapse.exec("go").status == "completed"
    assert "authorization" not in model.requests[0].headers


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"SYNAPSE_BASE_URL": ""}, "No model provider"),
        ({"SYNAPSE_BASE_URL": "localhost:8000"}, "$SYNAPSE_BASE_URL"),
        ({"SYNAPSE_MODEL": ""}, "$SYNAPSE_MODEL"),
        ({"SYNAPSE_PROTOCOL": "smoke"}, "$SYNAPSE_PROTOCOL"),
        ({"SYNAPSE_PROVIDER": "nobody"}, "'nobody'"),
        ({"SYNAPSE_API_KEY": "a\nX-Evil: 1"}, "$SYNAPSE_API_KEY"),
        ({"SYNAPSE_RATE_LIMIT_RETRIES": "lots"}, "$SYNAPSE_RATE_LIMIT_RETRIES"),
    ],
)
def test_bad_settings_exit_2_and_name_the_cause(synapse, model, changes, named):
    synapse.env |= changes
    result = synapse.exec("go")
    assert (result.exit_code, model.requests) == (2, [])
    assert named in result.error["message"]


def test_a_missing_key_variable_is_named(synapse, other):
    save(synapse, "work", other.url, "--api-key-env", "WORK_KEY")
    assert "$WORK_KEY is not set" in synapse.exec("go", "--provider", "work").error["message"]


def test_a_failed_set_changes_nothing_and_does_not_echo_a_key(synapse, other):
    save(synapse, "work", other.url)
    before = (synapse.data / "config.toml").read_bytes()
    failure = synapse.json("provider", "set", "work", "--api-key-env", "sk-pasted-by-mistake")
    assert set(failure["error"]) == {"kind", "message", "hint"}
    assert "--api-key-env" in failure["error"]["message"]
    assert "pasted" not in failure["error"]["message"]
    assert (synapse.data / "config.toml").read_bytes() == before
