import pytest

from harness import KEY, Terminal, http, say

MODELS = http(200, {"data": [{"id": f"model-{number}"} for number in range(100)]})


@pytest.fixture
def onboard(synapse):
    synapse.forget_provider()
    return lambda: Terminal(synapse, "onboard", with_stdin=True)


def give_endpoint(terminal, url, key):
    terminal.reply("Provider, or", url)
    terminal.reply("Protocol", "")
    terminal.reply("A name", "work")
    terminal.reply("API key", key)


def test_a_url_a_key_and_a_picked_model_are_tested_and_then_work(synapse, model, onboard):
    model.script(MODELS, say("OK"))
    terminal = onboard()
    give_endpoint(terminal, model.url, KEY)
    terminal.reply("Model: ", "l-77")
    terminal.reply("Model: ", "1")
    terminal.reply("Mode [ask]", "au")
    code, stdout, screen = terminal.finish()
    assert (code, "Now using work (model-77" in stdout) == (0, True)
    assert KEY not in screen + stdout + synapse.stored()["config.toml"]
    assert synapse.json("permissions")["mode"] == "auto"
    synapse.ok("provider", "test")
    assert {request.headers["authorization"] for request in model.requests} == {f"Bearer {KEY}"}
    assert [request.body["model"] for request in model.requests[1:]] == ["model-77"] * 2


def test_a_preset_uses_the_key_in_the_environment_and_stores_none(synapse, model, onboard):
    synapse.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": model.url}
    model.script(http(404, {}), say("OK"))
    terminal = onboard()
    terminal.reply("Provider, or", "nonsense")
    terminal.reply("Provider, or", "openai")
    terminal.reply("the one in the environment", "")
    terminal.reply("Model [gpt", "")
    terminal.reply("Mode [ask]", "")
    assert terminal.finish()[0] == 0
    assert list(synapse.stored()) == ["config.toml"]
    assert model.requests[-1].path == "/v1/responses"


def test_a_bad_key_is_named_and_nothing_is_saved(synapse, model, onboard):
    model.script(http(401, {"error": {"message": "no"}}))
    terminal = onboard()
    give_endpoint(terminal, model.url, "wrong-key")
    terminal.reply("Start again?", "n")
    code, _, screen = terminal.finish()
    assert (code, "Check the API key" in screen, synapse.stored()) == (1, True, {})


@pytest.mark.parametrize(("keys", "code"), [("\x03", 130), ("\x04", 2)])
def test_leaving_half_way_saves_nothing(synapse, onboard, keys, code):
    terminal = onboard()
    terminal.reply("Provider, or", keys)
    assert (terminal.finish()[0], synapse.stored()) == (code, {})


def test_without_a_terminal_it_points_to_the_commands_for_scripts(synapse):
    assert "provider set" in synapse.json("onboard")["error"]["hint"]
