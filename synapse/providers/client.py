"""Asks a provider for a reply, streaming, until it gives a whole one or retries run out."""

import asyncio
import json
from collections.abc import AsyncIterator

from synapse.config.providers import Provider
from synapse.core.events import Emit, Retrying, TextStreamed
from synapse.core.messages import Prompt, Reply
from synapse.core.text import one_line
from synapse.providers import chat
from synapse.providers.failures import Failure
from synapse.providers.http import Connection
from synapse.providers.retry import RetryPolicy
from synapse.providers.sse import MAX_EVENT_BYTES, EventParser


class Client:
    def __init__(self, provider: Provider, policy: RetryPolicy, emit: Emit) -> None:
        self._provider = provider
        self._policy = policy
        self._emit = emit
        self._connection = Connection(provider.base_url)

    async def close(self) -> None:
        await self._connection.close()

    async def reply(self, prompt: Prompt) -> Reply:
        document = chat.body(self._provider, prompt)
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        body = text.encode(errors="replace")
        failures: list[Failure] = []
        while True:
            try:
                return await self._attempt(body)
            except Failure as failure:
                failures.append(failure)
                delay = self._policy.delay(failures)
                if delay is None:
                    raise failure.final() from failure
                self._emit(Retrying(len(failures), round(delay * 1000), failure.message))
            await asyncio.sleep(delay)

    async def _attempt(self, body: bytes) -> Reply:
        """One request. Its decoder dies with it, so a partial reply is never spliced to another."""
        decoder = chat.Decoder(self._provider)
        patience = self._policy.idle_timeout
        try:
            async with (
                asyncio.timeout(patience) as idle,
                self._connection.post(chat.PATH, chat.headers(self._provider), body) as chunks,
            ):
                async for data in _events(chunks):
                    # Keep-alive comments do not count: a gateway sends them for a dead model too.
                    idle.reschedule(asyncio.get_running_loop().time() + patience)
                    if text := _decode(decoder, data):
                        self._emit(TextStreamed(text))
                    if decoder.done:
                        break
        except TimeoutError:
            raise Failure("connection", f"The provider sent nothing for {patience} s.") from None
        return decoder.reply()


def _decode(decoder: chat.Decoder, data: str) -> str:
    try:
        return decoder.feed(data)
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        raise Failure("incomplete_stream", "The provider sent a malformed event.") from error


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    """The data of each event. A server that will not stream sends one JSON document instead."""
    parser = EventParser()
    unparsed: bytearray | None = bytearray()
    async for chunk in chunks:
        if unparsed is not None and len(unparsed) < MAX_EVENT_BYTES:
            unparsed += chunk
        for data in parser.feed(chunk):
            unparsed = None
            yield data
    for data in parser.close():
        unparsed = None
        yield data
    text = (unparsed or b"").decode(errors="replace").strip()
    if text.startswith("{"):
        yield text
    elif text and not text.startswith((":", "data", "event")):
        raise Failure(
            "bad_response", f"The provider answered with no model reply: {one_line(text)}"
        )
