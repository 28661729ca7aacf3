import base64

import pytest

from harness import KEY, call, http

FLAGS = ["--tool", "generate_image", "--tool", "speak"]
DRAW = call("generate_image", prompt="a dot", path="art/dot.png", size="1024x1024")


def test_a_picture_and_a_sound_are_saved_in_the_workspace(synapse, model, repo, png):
    from openai.types.audio import SpeechCreateParams
    from openai.types.image_generate_params import ImageGenerateParamsBase

    steps = DRAW, http(200, {"data": [{"b64_json": png}]})
    steps += call("speak", text="Hello", path="hi.wav"), http(200, b"RIFF0000WAVE")
    synapse.play(*steps, mode="full-access", flags=FLAGS)
    assert (repo / "art" / "dot.png").read_bytes() == base64.b64decode(png)
    assert (repo / "hi.wav").read_bytes() == b"RIFF0000WAVE"
    image, speech = model.requests[1], model.requests[3]
    assert (image.path, speech.path) == ("/v1/images/generations", "/v1/audio/speech")
    assert image.body.keys() <= ImageGenerateParamsBase.__annotations__.keys()
    assert speech.body.keys() <= SpeechCreateParams.__annotations__.keys()
    assert speech.headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    "answer",
    [
        http(401, {}),
        http(200, {"data": [{"url": "u"}]}),
        http(200, {"data": [{"b64_json": "QUJD"}]}),
    ],
)
def test_a_bad_answer_writes_nothing(synapse, answer):
    [told] = synapse.play(DRAW, answer, mode="full-access", flags=FLAGS)
    assert (told.startswith("Wrote"), synapse.result.changes) == (False, [])


def test_a_path_outside_costs_no_request_and_another_provider_can_serve(synapse, model, other, png):
    synapse.save("art", other.url)
    synapse.env["SYNAPSE_PROTOCOL"] = "anthropic"
    assert "SYNAPSE_MEDIA_PROVIDER" in synapse.exec("go", *FLAGS).error["hint"]
    synapse.env |= {"SYNAPSE_PROTOCOL": "openai", "SYNAPSE_MEDIA_PROVIDER": "art"}
    other.script(http(200, {"data": [{"b64_json": png}]}))
    told = synapse.play(
        call("speak", text="x", path="../x.mp3"), DRAW, mode="full-access", flags=FLAGS
    )
    assert ([text[:5] for text in told], len(other.requests)) == (["Refus", "Wrote"], 1)
    assert "authorization" not in other.requests[0].headers
