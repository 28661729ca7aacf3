import json
import time
from email.utils import formatdate

import pytest

from synapse.providers.failures import from_response
from synapse.providers.retry import RetryPolicy

KINDS = {
    "overflow": "context_overflow",
    "404": "unknown_model",
    "429": "rate_limited",
    "item": "bad_request",
    "failed": "server_error",
}


def test_recorded_errors_are_classified(recordings):
    paths = sorted((recordings / "http_errors").glob("*.json"))
    assert len(paths) == 13
    for path in paths:
        recorded = json.loads(path.read_text())
        body = json.dumps(recorded["body"]).encode()
        failure = from_response(recorded["status"], recorded["headers"], body)
        assert failure.kind == KINDS[path.stem.rpartition("_")[2]], path
        assert recorded["body"]["error"]["message"] in failure.message
        assert failure.wait == {"azure_429": 1, "gemini_429": 48}.get(path.stem)


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"message": "Bad", "details": [{"reason": "API_KEY_INVALID"}]}, "auth"),
        (400, "Incorrect API key provided: xa***", "auth"),
        (400, {"message": "Model Not Exist"}, "unknown_model"),
        (400, {"message": "a/b is not a valid model ID"}, "unknown_model"),
        (404, {"message": "models/g is not found for API version v1beta"}, "unknown_model"),
        (404, {"message": "model 'q' not found"}, "unknown_model"),
        (404, {"code": "DeploymentNotFound"}, "unknown_model"),
        (404, {"type": "not_found_error", "message": "Not Found"}, "bad_url"),
        (405, "Method Not Allowed", "bad_url"),
        (429, {"details": [{"violations": [{"quotaId": "RequestsPerDayPerModel"}]}]}, "quota"),
        (429, {"code": "project_spend_limit_exceeded"}, "quota"),
        (429, {"message": "The model was not found to be idle"}, "rate_limited"),
        (402, {}, "quota"),
        (529, {"type": "overloaded_error"}, "server_error"),
        (400, {"details": 7, "code": [], "message": None}, "bad_request"),
    ],
)
def test_errors_that_were_not_recorded_are_classified(status, error, kind):
    assert from_response(status, {}, json.dumps({"error": error}).encode()).kind == kind


def test_a_web_servers_page_is_a_bad_url_whatever_it_echoes():
    page = b"<html>The URL /models/g:streamGenerateContent was not found</html>"
    assert from_response(404, {}, page).kind == "bad_url"


def test_delay_hints_are_read_in_each_form():
    def wait(headers):
        return from_response(429, headers, b"").wait

    assert wait({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert wait({"retry-after": "9"}) == 9
    assert 3000 < wait({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert wait({"retry-after": "soon"}) is None


def test_backoff_doubles_with_jitter_until_retries_run_out():
    policy, failure = RetryPolicy(6, 8, 300), from_response(500, {}, b"")
    for attempts, ceiling in enumerate([0.5, 1, 2, 4, 8, 8], start=1):
        assert 0.75 * ceiling <= policy.delay([failure] * attempts) <= ceiling
    assert policy.delay([failure] * 7) is None
