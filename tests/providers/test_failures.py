import json
import time
from email.utils import formatdate

from synapse.providers.failures import from_response
from synapse.providers.retry import RetryPolicy

KINDS = {
    "overflow": "context_overflow",
    "404": "not_found",
    "429": "rate_limited",
    "item": "bad_request",
    "failed": "server_error",
}


def test_recorded_errors_are_classified(recordings):
    paths = sorted((recordings / "http_errors").glob("*.json"))
    assert paths
    for path in paths:
        recorded = json.loads(path.read_text())
        body = json.dumps(recorded["body"]).encode()
        failure = from_response(recorded["status"], recorded["headers"], body)
        assert failure.kind == KINDS[path.stem.rpartition("_")[2]], path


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
