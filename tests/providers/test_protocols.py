"""What every protocol must do, through the real command."""

import copy
import json

import pytest

from harness import KEY, SIGNATURE, call, calls, http, say, stream
from harness.dialects import events_for
from harness.oracle import validate

READ = ("read_file", {"path": "README.md"})
SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer"}},
    "required": ["n"],
    "additionalProperties": False,
}
PLACES = {
    "openai": ("/v1/chat/completions", "authorization", f"Bearer {KEY}"),
    "responses": ("/v1/responses", "authorization", f"Bearer {KEY}"),
    "anthropic": ("/v1/messages", "x-api-key", KEY),
    "gemini": ("/v1/models/test-model:streamGenerateContent?alt=sse", "x-goog-api-key", KEY),
}


def test_a_conversation_with_tools_images_and_reasoning(synapse, model, repo, protocol, png):
    (repo / "schema.json").write_text(json.dumps(SCHEMA))
    model.script(
        calls(("read_file", {"path": "shot.png"}), READ, text="Looking.", thought="Hm."),
        calls(("no such.tool", {}), ("read_file", {"path": "missing"})),
        say("", thought="Hm."),
        say("Not JSON.", thought="Hm."),
        say('{"n": 1}'),
    )
    flags = ["-f", "shot.png", "--effort", "high", "--output-schema", "schema.json"]
    result = synapse.exec("look", *flags)
    assert (result.status, result.output, result.warnings) == ("completed", {"n": 1}, [])
    assert (result.usage["input_tokens"], result.usage["output_tokens"]) == (500, 50)
    path, header, value = PLACES[protocol]
    for request in model.requests:
        validate(protocol, request.body)
        assert (request.path, request.headers[header]) == (path, value)
    first, second = (request.raw.decode() for request in model.requests[:2])
    assert (first.count(png), second.count(png), second.count(SIGNATURE)) == (1, 2, 1)
    assert "1\\thello" in second
    assert '"high"' in first.lower()
    assert len({request.port for request in model.requests}) == 1
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later.raw.startswith(earlier.raw.removesuffix(b"]}"))


def test_the_sdks_types_do_catch_faults(synapse, model, protocol):
    model.script(calls(READ), say("Done."))
    synapse.ok("exec", "go")
    body = model.requests[-1].body
    conversation = next(reversed(body))
    for spoil in (
        lambda body: body.update(nonsense=1),
        lambda body: body[conversation][-1].update(nonsense=1),
        lambda body: body["tools"].append({"name": 7}),
    ):
        spoil(spoilt := copy.deepcopy(body))
        with pytest.raises((AssertionError, ValueError)):
            validate(protocol, spoilt)


def test_a_cut_answer_is_continued(synapse, model, protocol):
    model.script(say("The first ha", finish="length"), say("lf."))
    assert synapse.exec("go").answer == "The first half."


def test_nothing_runs_from_a_filtered_reply(synapse, model, repo, protocol):
    model.script(calls(("write_file", {"path": "a", "content": ""}), finish="content_filter"))
    result = synapse.exec("go", "--yolo")
    assert (result.exit_code, result.error["kind"], result.changes) == (1, "refusal", [])


@pytest.mark.parametrize("ending", ["cut", "error"])
def test_a_reply_that_breaks_off_is_discarded(synapse, model, repo, protocol, ending):
    write = [("c", "write_file", '{"path": "a", "content": ""}')]
    events = list(events_for(PLACES[protocol][0], "FIRST TRY", write, "stop", ""))
    events = events[: {"openai": -3, "anthropic": -2}.get(protocol, -1)]
    errors = {
        "openai": {"error": {"message": "Busy", "code": 502}},
        "responses": {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
        "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}},
        "gemini": {"error": {"code": 503, "message": "Busy", "status": "UNAVAILABLE"}},
    }
    events += [errors[protocol]] if ending == "error" else []
    model.script(stream(*events, end="close"), say("Second try."))
    result = synapse.exec("go", "--yolo")
    assert (result.answer, result.changes) == ("Second try.", [])
    assert model.requests[1].raw == model.requests[0].raw


@pytest.mark.parametrize("name", ["openai", "responses", "anthropic"])
def test_half_a_json_string_is_not_run_and_spoils_no_later_request(synapse, model, name):
    synapse.env["SYNAPSE_PROTOCOL"] = name
    model.script(calls(("write_file", '{"path": "a", "content": "ha'), thought="Hm."), say("Done."))
    assert synapse.exec("go", "--yolo").changes == []
    validate(name, model.requests[1].body)
    assert b"not valid JSON" in model.requests[1].raw
    assert b'"ha' not in model.requests[1].raw


def test_line_separators_and_split_characters_arrive_intact(synapse, model, protocol):
    text = "a\u2028b\u0085 жизнь 😀"

    def a_byte_at_a_time(handler):
        events = events_for(handler.path, text, [], "stop", "")
        lines = (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events)
        handler.send_response(200)
        handler.send_header("transfer-encoding", "chunked")
        handler.end_headers()
        for byte in "".join(f"data: {line}\r\n\r\n" for line in lines).encode():
            handler.wfile.write(b"1\r\n%c\r\n" % byte)
        handler.wfile.write(b"0\r\n\r\n")

    model.script(a_byte_at_a_time)
    lines = synapse.ok("exec", "go", "--jsonl").stdout.splitlines()
    assert [json.loads(line) for line in lines][-1]["answer"] == text


def test_a_server_that_will_not_stream_is_understood(synapse, model, protocol):
    message = {"type": "message", "content": [{"type": "text", "text": "Whole."}]}
    whole = {
        "openai": {"choices": [{"message": {"content": "Whole."}, "finish_reason": "stop"}]},
        "responses": {"object": "response", "status": "completed", "output": [message]},
        "anthropic": {**message, "stop_reason": "end_turn"},
        "gemini": {
            "candidates": [{"content": {"parts": [{"text": "Whole."}]}, "finishReason": "STOP"}]
        },
    }
    model.script(http(200, whole[protocol]))
    assert synapse.exec("go").answer == "Whole."


def test_a_gemini_reply_in_two_segments_is_one_turn(synapse, model):
    synapse.env["SYNAPSE_PROTOCOL"] = "gemini"
    candidate = {"content": {"parts": [{"text": "One, "}]}, "finishReason": "CONTINUATION"}
    usage = {"promptTokenCount": 50, "cachedContentTokenCount": 40, "thoughtsTokenCount": 5}
    first = {"candidates": [{**candidate, "continuationToken": "dG9r"}], "usageMetadata": usage}
    model.script(stream(first, end="close"), say("two."))
    result = synapse.exec("go")
    assert (result.answer, result.turns) == ("One, two.", 1)
    assert list(result.usage.values()) == [150, 40, 15, None]
    assert model.requests[1].body == {"continuationToken": "dG9r", **model.requests[0].body}


def test_an_image_is_known_by_its_bytes_and_has_a_limit(synapse, model, repo, png):
    (repo / "shot.png").rename(repo / "shot.jpg")
    (repo / "big.png").write_bytes((repo / "shot.jpg").read_bytes().ljust(20 * 2**20 + 1))
    model.script(call("read_file", path="big.png"), say("Done."))
    synapse.exec("look", "-f", "shot.jpg", stdin=(repo / "shot.jpg").read_bytes())
    assert model.requests[0].raw.count(f"data:image/png;base64,{png}".encode()) == 2
    assert "more than 20 MiB" in model.results[0]
    assert synapse.exec("look", "-f", "big.png").exit_code == 2
