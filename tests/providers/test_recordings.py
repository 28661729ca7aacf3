"""Real providers' streams, split at random points, against what their own SDKs read in them."""

import json
import random

import pytest

from harness.oracle import validate
from synapse.config.providers import Provider
from synapse.core.messages import ModelRequest, ToolResult, UserMessage
from synapse.providers import wire
from synapse.providers.failures import ProviderFailure
from synapse.providers.sse import EventParser

FOLDERS = {
    "openai": ("openai_chat", 18),
    "responses": ("openai_responses", 9),
    "anthropic": ("anthropic", 10),
    "gemini": ("gemini", 8),
}
STATE = ("signature", "redacted", "encrypted_content", "thoughtSignature", "reasoning_details")


@pytest.fixture(params=FOLDERS)
def cases(request, recordings):
    folder, number = FOLDERS[request.param]
    paths = sorted((recordings / folder).glob("*.sse"))
    assert len(paths) == number
    provider = Provider("test", request.param, "http://host.invalid", "model")
    return [(provider, p, json.loads(p.with_suffix(".expected.json").read_text())) for p in paths]


def replay(provider, data, seed=0):
    rng, parser = random.Random(seed), EventParser()
    decoder = wire.codec_for(provider.protocol).Decoder(provider.reasoning_origin)
    events, start = [], 0
    while start < len(data):
        end = start + rng.randint(1, rng.choice([3, 40, 2000]))
        events += parser.feed(data[start:end])
        start = end
    streamed = "".join(decoder.feed(event) for event in [*events, *parser.close()])
    return decoder, streamed


def usage_in_our_form(protocol, usage):
    usage = {key: value or 0 for key, value in usage.items()}
    if protocol == "anthropic":
        usage["input_tokens"] += usage["cached_tokens"] + usage["cache_write_tokens"]
    if protocol == "gemini":
        usage["output_tokens"] += usage["reasoning_tokens"]
    return [usage[f"{kind}_tokens"] for kind in ("input", "cached", "output", "cache_write")]


@pytest.mark.parametrize("seed", range(3))
def test_each_gives_its_expected_result(cases, seed):
    for provider, path, expected in cases:
        if expected["error"]:
            with pytest.raises(ProviderFailure) as failure:
                replay(provider, path.read_bytes(), seed)
            assert expected["error"]["message"] in failure.value.message
            continue
        decoder, streamed = replay(provider, path.read_bytes(), seed)
        reply, usage = decoder.reply(), decoder.usage
        assert reply.text == streamed == expected["text"], path
        assert (reply.stop, decoder.stop_reason) == ("end", expected["stop_reason"]), path
        for call, wanted in zip(reply.calls, expected["tool_calls"], strict=True):
            assert (call.name, json.loads(call.arguments)) == (wanted["name"], wanted["arguments"])
            assert call.id == wanted["id"] or (call.id and wanted["id"] is None), path
        assert bool(reply.thought) == expected["has_reasoning_text"], path
        state = json.dumps(reply.reasoning.state) if reply.reasoning else ""
        has_state = any(f'"{name}' in state for name in (*STATE, "reasoning_content"))
        assert has_state == expected["has_reasoning_state"], path
        counted = [usage.input_tokens, usage.cached_tokens, usage.output_tokens]
        wanted = usage_in_our_form(provider.protocol, expected["usage"])
        assert [*counted, decoder.cache_written] == wanted, path


def test_each_reply_can_be_sent_on_to_every_protocol(cases):
    for provider, path, expected in cases:
        if not expected["error"]:
            reply = replay(provider, path.read_bytes())[0].reply()
            results = [ToolResult(call.id, call.name, "ok") for call in reply.calls]
            prompt = ModelRequest(
                "Be good.", [], [UserMessage("Go."), reply, *results, UserMessage("?")]
            )
            for protocol in FOLDERS:
                name = "test" if protocol == provider.protocol else "next"
                next_one = Provider(name, protocol, provider.base_url, "model")
                body = wire.body(next_one, prompt)
                if "compaction" not in path.name or next_one.name == "next":  # A beta's block.
                    validate(protocol, body)


def test_none_is_a_reply_when_its_ending_is_lost(cases):
    for provider, path, expected in cases:
        if not expected["error"]:
            first_event = path.read_bytes().replace(b"\r", b"").partition(b"\n\n")[0]
            if b'finishReason"' not in first_event and b'finish_reason":"' not in first_event:
                with pytest.raises(ProviderFailure, match="before it was complete"):
                    replay(provider, first_event)[0].reply()
