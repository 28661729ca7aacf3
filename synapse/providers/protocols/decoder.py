"""What the four protocols' decoders have in common. No I/O."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from synapse.core.messages import Json, Reasoning, Reply, Stop, ToolCall, Usage
from synapse.providers.failures import Failure, Kind, from_stream


class Decoder(ABC):
    """Folds one response's events into a reply."""

    STOPS: ClassVar[Mapping[str, Stop]]
    """The reasons for stopping that are no plain end, in lower case."""
    FAULTS: ClassVar[Mapping[str, Kind]]
    """The reasons for stopping that void the reply."""

    def __init__(self, origin: str) -> None:
        self.done = False
        """Whether the stream's last event has come."""
        self.stop_reason: str | None = None
        """As the provider words it."""
        self.usage = Usage()
        self.cache_written = 0
        """Input tokens that were written to the cache, which some providers charge more for."""
        self._origin = origin

    def feed(self, data: str) -> str:
        """Take one event, and return the visible text that it adds."""
        if data.strip() == "[DONE]":
            self.done = True
            return ""
        event = json.loads(data)
        if event.get("error") or "error" in (event.get("type"), event.get("object")):
            raise from_stream(event.get("error") or event)
        return self._take(event)

    def continuation(self) -> Json | None:
        """Fields with which to repeat the request, if the reply goes on in another response."""
        return None

    @abstractmethod
    def reply(self) -> Reply:
        """The whole reply. Raises a Failure if the events did not make one."""

    @abstractmethod
    def _take(self, event: Json) -> str: ...

    def _stop(self, *, whole: bool, refused: bool = False) -> Stop:
        reason = str(self.stop_reason).lower()
        if not whole:
            raise Failure("incomplete_stream", "The provider's reply ended before it was complete.")
        if reason in self.FAULTS:
            raise Failure(self.FAULTS[reason], f"The provider broke off: {self.stop_reason}.")
        return "refusal" if refused else self.STOPS.get(reason, "end")

    def _reply(
        self,
        stop: Stop,
        text: Iterable[str],
        thought: Iterable[str],
        calls: Iterable[tuple[Any, Any, str]],
        state: Json | None,
    ) -> Reply:
        """`calls` are ids, names and arguments, any of which a gateway may have left out."""
        if stop == "refusal":
            calls, state = (), None
        whole: dict[str, ToolCall] = {}
        for given, name, arguments in calls:
            call_id = str(given) if given and str(given) not in whole else _new_id()
            arguments = "{}" if arguments.strip() in ("", "null") else arguments.strip()
            whole[call_id] = ToolCall(call_id, str(name or "unnamed"), arguments)
        reasoning = Reasoning(self._origin, state) if state else None
        return Reply(join(text), tuple(whole.values()), stop, self.usage, reasoning, join(thought))


def join(pieces: Iterable[str]) -> str:
    """Join streamed text, reuniting any surrogate pair that was split between two chunks."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def json_text(arguments: Any) -> str:
    """Arguments as text, whether the provider sent text or an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def number(document: Json, *path: str) -> int:
    """A count that may be missing or null at any level."""
    for key in path[:-1]:
        document = document.get(key) or {}
    return int(document.get(path[-1]) or 0)


def stated_cost(usage: Json) -> float | None:
    """The price in dollars, from OpenRouter or xAI."""
    for key, dollars in (("cost", 1), ("cost_in_usd_ticks", 1e-10)):
        if isinstance(value := usage.get(key), int | float) and 0 <= value < float("inf"):
            upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
            # With the user's own vendor key, `cost` is only the gateway's fee.
            return float(value * dollars + ((usage.get("is_byok") and upstream) or 0))
    return None


def _new_id() -> str:
    return f"call_{os.urandom(8).hex()}"
