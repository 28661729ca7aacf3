"""The only module that knows httpx."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from dataclasses import replace

import anyio.lowlevel
import httpx

from synapse import __version__
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.policy.network import Url
from synapse.providers.failures import Failure, from_response

_MAX_ERROR_BYTES = 2**16
_MAX_DOCUMENT_BYTES = 32 * 2**20


async def warm_up() -> None:
    """Load what the first request would stop to import. Run it beside something that waits."""
    await asyncio.sleep(0)  # So that the other has started its process.
    await anyio.lowlevel.checkpoint()


class Connection:
    """Kept alive for the run. Redirects are never followed, so a key stays with its URL."""

    def __init__(self, base_url: str, headers: Mapping[str, str]) -> None:
        try:
            self._base = httpx.URL(base_url)
            self._client = httpx.AsyncClient(
                # Loading the trust store is slow, and plain HTTP has no use for it.
                verify=self._base.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                timeout=httpx.Timeout(None, connect=10),
                limits=httpx.Limits(keepalive_expiry=120),
                headers={"user-agent": f"synapse/{__version__}", **headers},
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise InvalidError(
                "config",
                f"Cannot set up a connection to {base_url}: {error}",
                hint="Check the base URL, SSL_CERT_FILE and the proxy variables.",
            ) from error

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, path: str) -> bytes:
        async with self._request("GET", path, None) as chunks:
            return await _read(chunks, _MAX_DOCUMENT_BYTES)

    def post(self, path: str, body: bytes) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        return self._request("POST", path, body)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: bytes | None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of a 200 response. Anything else raises a Failure."""
        base, _, own_query = str(self._base).partition("?")
        joiner = ("&" if "?" in path else "?") if own_query else ""
        url = httpx.URL(base.rstrip("/") + path + joiner + own_query)
        try:
            async with self._client.stream(method, url, content=body) as response:
                chunks = response.aiter_bytes()
                if response.status_code != 200:
                    raise from_response(response.status_code, response.headers, await _read(chunks))
                yield chunks
                # Only a response read to its end leaves the connection reusable, but some
                # servers hold the stream open after their last event.
                with suppress(TimeoutError, httpx.HTTPError):
                    async with asyncio.timeout(0.05):
                        await _read(chunks)
        except httpx.HTTPError as error:
            reason = str(error) or type(error).__name__
            message = f"The connection to {url.netloc.decode()} failed: {reason}"
            raise Failure("tls" if _is_untrusted(error) else "connection", message) from error


class Page(Frozen):
    status: int
    location: str | None
    """Where a redirect leads."""
    media_type: str
    charset: str | None
    content: bytes
    text: str
    is_cut: bool


async def fetch(
    url: Url,
    addresses: Sequence[str],
    proxy: str | None,
    headers: Mapping[str, str],
    body: bytes | None,
    most: int,
) -> Page:
    """One request, to one of `addresses` or else through `proxy`. A failure is an OSError."""
    headers = {"user-agent": f"synapse/{__version__}", "host": url.authority, **headers}
    failure: Exception = OSError("it has no address")
    try:
        transport = httpx.AsyncHTTPTransport(proxy=proxy)
        async with httpx.AsyncClient(
            transport=transport, timeout=httpx.Timeout(None, connect=10)
        ) as client:
            for address in [url.host] if proxy else addresses:
                request = client.build_request(
                    "GET" if body is None else "POST",
                    str(replace(url, host=address)),
                    headers=headers,
                    content=body,
                    # The certificate is checked against the name, though the address is dialled.
                    extensions={} if proxy else {"sni_hostname": url.host},
                )
                try:
                    return await _page(await client.send(request, stream=True), most)
                except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                    failure = error
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError) as error:
        failure = error
    raise OSError(f"{url.authority}: {str(failure) or type(failure).__name__}")


async def _page(response: httpx.Response, most: int) -> Page:
    async with aclosing(response):
        content = await _read(response.aiter_bytes(), most)
    return Page(
        response.status_code,
        response.headers["location"] if response.has_redirect_location else None,
        response.headers.get("content-type", "").partition(";")[0].strip().lower(),
        response.charset_encoding,
        content[:most],
        content[:most].decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff"),
        len(content) > most,
    )


async def _read(chunks: AsyncIterator[bytes], most: int = _MAX_ERROR_BYTES) -> bytes:
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > most:
            break
    return bytes(data)


def _is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
