"""What a request can do without, should a provider refuse it. No I/O.

Nothing says beforehand whether a gateway takes a schema, or whether its model can see. An image
that the user attached is part of the task, and is never left out.
"""

from dataclasses import replace

from synapse.config.providers import Provider
from synapse.core.messages import Prompt, ToolResult
from synapse.providers.failures import Failure

# Servers refuse an image with 400, 404, 413 or 500.
_MAY_BE_REFUSALS = ("bad_request", "bad_url", "context_overflow", "server_error")
_UNSEEN = "\n[The provider refused this image, so you cannot see it.]"


class RequestDowngrades:
    def __init__(self, provider: Provider) -> None:
        self._origin = provider.origin
        self._sends_schema = provider.quirks.native_schema
        self._without_images: set[int] = set()
        self._accepted = 0
        """How many messages the provider has taken. They cannot be at fault, and never change."""
        self._untold: list[str] = []

    def make(self, prompt: Prompt, failure: Failure) -> bool:
        """Give up one thing that the provider has not accepted yet. False if there is none."""
        if failure.kind not in _MAY_BE_REFUSALS or failure.wait is not None:
            return False
        if prompt.schema and self._sends_schema and not (self._accepted or failure.transient):
            self._sends_schema = False
            self._untold.append("refused to enforce the schema, so only Synapse checks it")
            return True
        new = {
            position
            for position, message in enumerate(prompt.messages)
            if position >= self._accepted and isinstance(message, ToolResult) and message.images
        }
        if new <= self._without_images:
            return False
        self._without_images |= new
        self._untold.append("refused an image that the agent read, and went on without it")
        return True

    def applied_to(self, prompt: Prompt) -> Prompt:
        if len(prompt.messages) < self._accepted:  # The conversation was compacted.
            self._accepted, self._without_images = 1, set()
        messages = [
            replace(message, text=message.text + _UNSEEN, images=())
            if position in self._without_images and isinstance(message, ToolResult)
            else message
            for position, message in enumerate(prompt.messages)
        ]
        schema = prompt.schema if self._sends_schema else None
        return replace(prompt, messages=messages, schema=schema)

    def settle(self, prompt: Prompt) -> list[str]:
        """Note that `prompt` was answered, and say what that took."""
        self._accepted = len(prompt.messages)
        told, self._untold = self._untold, []
        return [f"{self._origin} {what}." for what in told]
