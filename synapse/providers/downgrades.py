"""Dropping the optional parts of a request when a provider rejects it. No I/O.

There is no way to know beforehand whether a gateway accepts a schema, or whether its model can see
images. An image that the user attached is part of the task, and is never dropped.
"""

from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.messages import ModelRequest, ToolResult
from synapse.providers.failures import ProviderFailure

# Servers reject an image with status 400, 404, 413 or 500.
_POSSIBLE_REJECTIONS = ("bad_request", "bad_url", "context_overflow", "server_error")
_IMAGE_DROPPED_NOTE = "\n[The provider refused this image, so you cannot see it.]"


class RequestDowngrades:
    """The parts that are left out of requests to one provider: the schema, and tools' images."""

    def __init__(self, provider: Provider) -> None:
        self._origin = provider.origin
        self._sends_schema = provider.quirks.native_schema
        self._without_images: set[int] = set()
        """The positions of the tool results that are sent without their images."""
        self._accepted_count = 0
        """How many messages the provider has accepted. They are not at fault, and never change."""
        self._pending_warnings: list[str] = []

    def try_downgrade(self, request: ModelRequest, failure: ProviderFailure) -> bool:
        """Drop one part that the provider has not accepted yet. Return False if there is none."""
        if failure.kind not in _POSSIBLE_REJECTIONS or failure.wait is not None:
            return False
        is_first_request = self._accepted_count == 0
        if request.schema and self._sends_schema and is_first_request and not failure.transient:
            self._sends_schema = False
            self._pending_warnings.append(
                "refused to enforce the schema, so only Synapse checks it"
            )
            return True
        with_new_images = {
            position
            for position, message in enumerate(request.messages)
            if position >= self._accepted_count
            and isinstance(message, ToolResult)
            and message.images
        }
        if with_new_images <= self._without_images:
            return False
        self._without_images |= with_new_images
        self._pending_warnings.append(
            "refused an image that the agent read, and continued without it"
        )
        return True

    def apply(self, request: ModelRequest) -> ModelRequest:
        """Return `request` without the parts that have been dropped."""
        if len(request.messages) < self._accepted_count:  # The conversation was compacted.
            self._accepted_count = 1
            self._without_images = set()
        messages = []
        for position, message in enumerate(request.messages):
            if position in self._without_images and isinstance(message, ToolResult):
                message = replace(message, text=message.text + _IMAGE_DROPPED_NOTE, images=())
            messages.append(message)
        schema = request.schema if self._sends_schema else None
        return replace(request, messages=messages, schema=schema)

    def mark_accepted(self, request: ModelRequest) -> list[str]:
        """Record that `request` was answered. Return a warning for each downgrade it needed."""
        self._accepted_count = len(request.messages)
        warnings = [f"{self._origin} {warning}." for warning in self._pending_warnings]
        self._pending_warnings = []
        return warnings
