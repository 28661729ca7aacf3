"""Why a request failed: read from statuses and error codes, and what each cause means for a run."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from synapse.core.errors import LimitReached, SynapseError, Unavailable

Kind = Literal[
    "auth",
    "quota",
    "unknown_model",
    "bad_url",
    "bad_request",
    "bad_response",
    "context_overflow",
    "tls",
    "refusal",
    "rate_limited",
    "server_error",
    "connection",
    "incomplete_stream",
]

_TRANSIENT: set[Kind] = {"rate_limited", "server_error", "connection", "incomplete_stream"}
_HINTS: dict[Kind, str] = {
    "auth": "Check the API key, and that it belongs to this endpoint.",
    "quota": "Add credit or raise the spending limit with the provider.",
    "unknown_model": "List the endpoint's models with: synapse provider models",
    "bad_url": "Check the protocol and the base URL, which often ends in /v1.",
    "context_overflow": "Split the task, or use a model with a larger context window.",
    "tls": "For a private certificate authority, set SSL_CERT_FILE to its bundle.",
    "connection": "Check the base URL and the network, or try again later.",
}
_KIND_OF_STATUS: dict[int, Kind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "bad_url",
    405: "bad_url",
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
    "permission_error": "auth",
    "API_KEY_INVALID": "auth",
    "model_not_found": "unknown_model",
    "invalid_model": "unknown_model",
    "DeploymentNotFound": "unknown_model",
    "request_too_large": "context_overflow",
    "content_filter": "refusal",
    "invalid_prompt": "refusal",
    "rate_limit_exceeded": "rate_limited",
    "rate_limit_error": "rate_limited",
    "tool_use_failed": "server_error",  # The model slipped; asking again usually works.
}
# Most providers have no code for these causes, so a refused request is known by its wording.
_KIND_OF_WORDING: dict[str, Kind] = {
    "exceeds the context window|prompt (is )?too long|maximum number of tokens allowed"
    "|maximum (context|prompt) length|reduce the length of the messages"
    "|exceeds the available context size|greater than the context length"
    "|context window exceeds limit|exceeded model token limit": "context_overflow",
    r"^model: |(invalid|unknown|no such) model\b|not a valid model"
    r"|no endpoints found for|\bmodels?\b.{0,100}\b(not exist|not found)": "unknown_model",
    "incorrect api key|api key not valid": "auth",
    "credit balance is too low": "quota",
}
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


class Failure(Exception):
    """One attempt failed. `wait` is the delay in seconds that the server asked for."""

    def __init__(self, kind: Kind, message: str, *, wait: float | None = None) -> None:
        self.kind = kind
        self.message = message
        self.wait = wait
        self.transient = kind in _TRANSIENT

    def __str__(self) -> str:
        return self.message

    def final(self) -> SynapseError:
        """The error that ends the run when no attempt is left."""
        if self.kind in _TRANSIENT:
            hint = _HINTS.get(self.kind, "Try again later.")
            return Unavailable(self.kind, self.message, hint=hint)
        if self.kind == "bad_request" and re.search("cache_control|prompt_cache", self.message):
            hint = "Set prompt_cache = false for this provider in config.toml."
            return SynapseError(self.kind, self.message, hint=hint)
        error = LimitReached if self.kind == "context_overflow" else SynapseError
        return error(self.kind, self.message, hint=_HINTS.get(self.kind))


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """The failure in a response whose status is not 200. Header names are in lower case."""
    if 300 <= status < 400:
        target = headers.get("location", "elsewhere")
        return Failure("bad_url", f"The provider redirects, and keys never follow, to {target}")
    error = _error_in(body)
    detail = error.get("message") or body.decode(errors="replace") or "no details"
    failure = Failure(_classify(status, error), f"The provider answered {status}: {detail}")
    failure.wait = _wait_in(error) or _wait(headers)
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
    message = f"The provider reported an error: {error.get('message') or error}"
    return Failure(_classify(status, error), message, wait=_wait_in(error))


def _classify(status: int, error: Mapping[str, Any]) -> Kind:
    reasons = [detail.get("reason") for detail in _details(error)]
    for code in map(str, (error.get("code"), error.get("type"), *reasons)):
        if code.endswith("spend_limit_exceeded"):
            return "quota"
        if code in _KIND_OF_CODE:
            return _KIND_OF_CODE[code]
    # Gemini words a limit for the minute and one for the day alike. Only their ids differ.
    if status == 429 and any("PerDay" in str(d.get("violations")) for d in _details(error)):
        return "quota"
    if status in (400, 404, 422, 500):
        for wording, kind in _KIND_OF_WORDING.items():
            if re.search(wording, str(error.get("message")), re.IGNORECASE):
                return kind
    return _KIND_OF_STATUS.get(status, "server_error" if status >= 500 else "bad_request")


def _error_in(body: bytes) -> Mapping[str, Any]:
    """The error object of any protocol. A page that is not JSON has none."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {} if body.lstrip().startswith(b"<") else {"message": body.decode(errors="replace")}
    if isinstance(document, list) and document:
        document = document[0]
    error = document.get("error", document) if isinstance(document, dict) else document
    if isinstance(error, dict):
        return {"message": json.dumps(error), **error}
    return {"message": error}


def _details(error: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    details = error.get("details")
    return [d for d in details if isinstance(d, dict)] if isinstance(details, list) else []


def _wait_in(error: Mapping[str, Any]) -> float | None:
    delays = (str(detail.get("retryDelay")).removesuffix("s") for detail in _details(error))
    return next((float(delay) for delay in delays if _NUMBER.fullmatch(delay)), None)


def _wait(headers: Mapping[str, str]) -> float | None:
    hints = [
        float(value) * seconds
        for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0))
        if _NUMBER.fullmatch(value := headers.get(name, "").strip())
    ]
    if hints:
        return hints[0] or hints[-1]  # Azure sends 0 ms beside a real number of seconds.
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None
