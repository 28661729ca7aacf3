"""One provider and model, over one connection. Each method tries once."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from synapse.config.providers import Provider
from synapse.core.messages import Json, Prompt, Reply
from synapse.core.redaction import Redactor
from synapse.core.text import one_line
from synapse.providers import wire
from synapse.providers.failures import Failure
from synapse.providers.http import Connection
from synapse.providers.protocols.decoder import Decoder
from synapse.providers.sse import MAX_EVENT_BYTES, EventParser

_SECONDS_AFTER_STOP = 10
_MAX_PAGES = 20
"""Of a list of models, or of a reply that comes in several responses."""


class Endpoint:
    def __init__(self, provider: Provider, idle_timeout: float) -> None:
        self.provider = provider
        self._patience = idle_timeout
        self._codec = wire.codec_for(provider.protocol)
        self._connection = Connection(provider.base_url, wire.headers(provider))

    async def aclose(self) -> None:
        await self._connection.close()

    async def ask(self, prompt: Prompt, on_text: Callable[[str], None]) -> tuple[Reply, int]:
        """A whole reply, and how many tokens it wrote to the cache.

        Its decoder dies with it, so a partial reply is never spliced to another.
        """
        request = wire.body(self.provider, prompt)
        decoder = self._codec.Decoder(self.provider.reasoner)
        with self._explained():
            try:
                await self._stream(request, decoder, on_text)
            except TimeoutError:
                if not decoder.stop_reason:  # With one, only the end marker may be missing.
                    raise
            for _ in range(_MAX_PAGES):
                if not (continuation := decoder.continuation()):
                    break
                await self._stream({**continuation, **request}, decoder, on_text)
            with _parsing():
                return decoder.reply(), decoder.cache_written

    async def models(self) -> list[str]:
        """The ids of the models that can hold a conversation."""
        first = path = self._codec.models_path(self.provider)
        found: set[str] = set()
        with self._explained():
            for _ in range(_MAX_PAGES):
                async with asyncio.timeout(self._patience):
                    ids, following = _page_of_models(await self._connection.get(path))
                found.update(ids)
                if not following:
                    break
                path = first + ("&" if "?" in first else "?") + urlencode(following)
        return sorted(found)

    async def _stream(
        self, request: Json, decoder: Decoder, on_text: Callable[[str], None]
    ) -> None:
        text = json.dumps(request, ensure_ascii=False, separators=(",", ":"))
        path, body = self._codec.path(self.provider), text.encode(errors="replace")
        async with (
            asyncio.timeout(self._patience) as idle,
            self._connection.post(path, body) as chunks,
        ):
            async for data, is_event in _events(chunks):
                # Keep-alive comments do not count: a gateway sends them for a dead model too.
                idle.reschedule(asyncio.get_running_loop().time() + self._patience)
                with _parsing():
                    shown = decoder.feed(data) if is_event or data.startswith("{") else ""
                if not (is_event or decoder.stop_reason):
                    raise Failure("bad_url", f"The provider answered with no model reply: {data}")
                if shown:
                    on_text(shown)
                if decoder.done:
                    break
                if decoder.stop_reason:
                    wait = min(self._patience, _SECONDS_AFTER_STOP)
                    idle.reschedule(asyncio.get_running_loop().time() + wait)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            message = f"The provider sent nothing for {self._patience:g} s."
            raise Failure("connection", message) from None
        except Failure as failure:
            # Servers echo keys. They are taken out first, or the cut could leave half of one.
            provider = self.provider
            failure.message = one_line(Redactor(provider.secrets.items())(failure.message), 600)
            if failure.kind == "bad_url":
                failure.message += f" (The base URL is {provider.base_url}.)"
            elif failure.kind == "auth" and not provider.secrets:
                failure.message += f" (The provider {provider.name!r} was given no key.)"
            raise


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError):
        raise Failure("incomplete_stream", "The provider sent a malformed event.") from None


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, bool]]:
    """The data of each event, and True; or the whole body of a response that is no stream."""
    parser = EventParser()
    unparsed: bytearray | None = bytearray()
    async for chunk in chunks:
        if unparsed is not None and len(unparsed) < MAX_EVENT_BYTES:
            unparsed += chunk
        for data in parser.feed(chunk):
            unparsed = None
            yield data, True
    for data in parser.close():
        unparsed = None
        yield data, True
    text = (unparsed or b"").decode(errors="replace").strip()
    if text and not text.startswith((":", "data", "event")):
        yield text, False


def _page_of_models(data: bytes) -> tuple[list[str], Json]:
    """The ids on one page, and the query for the next. The protocols' forms do not clash."""
    try:
        page = json.loads(data)
        page = {"data": page} if isinstance(page, list) else page
        if "data" in page:
            following = {"after_id": page["last_id"]} if page.get("has_more") else {}
            return [str(model["id"]) for model in page["data"] or ()], following
        ids = [
            model["name"].removeprefix("models/")
            for model in page["models"]
            if "generateContent" in model.get("supportedGenerationMethods", ["generateContent"])
        ]
        return ids, {"pageToken": token} if (token := page.get("nextPageToken")) else {}
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        text = data[:65536].decode(errors="replace")
        raise Failure("bad_url", f"The provider answered with no list of models: {text}") from None
