"""Why a request failed: read from statuses and error codes, and what each cause means for a run."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from synapse.core.errors import LimitReached, SynapseError, Unavailable
from synapse.core.text import one_line

Kind = Literal[
    "auth",
    "quota",
    "not_found",
    "bad_request",
    "bad_response",
    "context_overflow",
    "tls",
    "rate_limited",
    "server_error",
    "connection",
    "incomplete_stream",
]

_TRANSIENT: set[Kind] = {"rate_limited", "server_error", "connection", "incomplete_stream"}
_HINTS: dict[Kind, str] = {
    "auth": "Check the API key, and that it belongs to this endpoint.",
    "quota": "Add credit or raise the spending limit with the provider.",
    "not_found": "Check the model's name and the base URL, which often ends in /v1.",
    "bad_response": "Check the base URL, which often ends in /v1.",
    "context_overflow": "Split the task, or use a model with a larger context window.",
    "tls": "For a private certificate authority, set SSL_CERT_FILE to its bundle.",
    "connection": "Check the base URL and the network, or try again later.",
}
_KIND_OF_STATUS: dict[int, Kind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "not_found",
    408: "server_error",
    409: "server_error",
    413: "context_overflow",
    429: "rate_limited",
}
_KIND_OF_CODE: dict[str, Kind] = {
    "insufficient_quota": "quota",
    "credit_balance_exhausted": "quota",
    "organization_usage_limit_exceeded": "quota",
    "enforced_spend_limit_reached": "quota",
    "billing_error": "quota",
    "context_length_exceeded": "context_overflow",
    "invalid_api_key": "auth",
    "authentication_error": "auth",
    "model_not_found": "not_found",
    "rate_limit_exceeded": "rate_limited",
    "rate_limit_error": "rate_limited",
    "tool_use_failed": "server_error",  # The model slipped; asking again usually works.
}
# Most providers have no code for an overflow, so this one cause is known by its wording.
_OVERFLOW = re.compile(
    "exceeds the context window|prompt (is )?too long|maximum number of tokens allowed"
    "|maximum (context|prompt) length|reduce the length of the messages"
    "|exceeds the available context size|greater than the context length"
    "|context window exceeds limit|exceeded model token limit",
    re.IGNORECASE,
)


class Failure(Exception):
    """One attempt failed. `wait` is the delay in seconds that the server asked for."""

    def __init__(self, kind: Kind, message: str, *, wait: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.wait = wait
        self.transient = kind in _TRANSIENT

    def final(self) -> SynapseError:
        """The error that ends the run when no attempt is left."""
        if self.kind in _TRANSIENT:
            hint = _HINTS.get(self.kind, "Try again later.")
            return Unavailable(self.kind, self.message, hint=hint)
        error = LimitReached if self.kind == "context_overflow" else SynapseError
        return error(self.kind, self.message, hint=_HINTS.get(self.kind))


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """The failure in a response whose status is not 200. Header names are in lower case."""
    if 300 <= status < 400:
        target = one_line(headers.get("location", "elsewhere"))
        return Failure("bad_response", f"The provider redirects to {target}; keys never follow.")
    error = _error_in(body)
    kind = _classify(status, error)
    detail = one_line(str(error.get("message") or "no details"), 500)
    failure = Failure(kind, f"The provider answered {status}: {detail}", wait=_wait(headers))
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        failure.transient = advice == "true"
    return failure


def from_stream(error: Any) -> Failure:
    """The failure in an error object that arrived inside a 200 response."""
    if not isinstance(error, dict):
        error = {"message": error}
    statuses = [error.get(key) for key in ("code", "status_code")]
    fallback = 400 if error.get("type") == "invalid_request_error" else 500
    status = next((value for value in statuses if isinstance(value, int)), fallback)
    detail = one_line(str(error.get("message") or error), 500)
    return Failure(_classify(status, error), f"The provider reported an error: {detail}")


def _classify(status: int, error: Mapping[str, Any]) -> Kind:
    for code in (str(error.get("code")), str(error.get("type"))):
        if code.endswith("spend_limit_exceeded"):
            return "quota"
        if code in _KIND_OF_CODE:
            return _KIND_OF_CODE[code]
    if status in _KIND_OF_STATUS:
        return _KIND_OF_STATUS[status]
    if _OVERFLOW.search(str(error.get("message"))):
        return "context_overflow"
    return "server_error" if status >= 500 else "bad_request"


def _error_in(body: bytes) -> Mapping[str, Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {"message": body.decode(errors="replace")}
    error = document.get("error", document) if isinstance(document, dict) else document
    if isinstance(error, dict):
        return {"message": json.dumps(error), **error}
    return {"message": error}


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) * seconds
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None
