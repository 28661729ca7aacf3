"""The egress filter, which checks and audits every connection of the sandbox and the web tools."""

import asyncio
import base64
import socket
from collections.abc import Sequence
from urllib.parse import SplitResult, unquote, urlsplit

from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen
from synapse.policy import network
from synapse.policy.network import HostRule
from synapse.store.audit import Recorder


class Refused(Exception):
    """The network policy denied a connection. The message names the host and the fix."""


class Route(Frozen):
    """How to reach a host that the policy allows."""

    addresses: Sequence[str]
    """The addresses that were checked. Resolving the name again could give different ones."""
    upstream: SplitResult | None
    """The proxy that the environment sets, if any. It is given the host's name, not an address."""

    @property
    def upstream_headers(self) -> list[tuple[str, str]]:
        """The header that authenticates to the upstream proxy, if its URL has credentials."""
        if not (self.upstream and self.upstream.username):
            return []
        credentials = unquote(f"{self.upstream.username}:{self.upstream.password or ''}")
        encoded = base64.b64encode(credentials.encode()).decode()
        return [("Proxy-Authorization", f"Basic {encoded}")]


class EgressFilter:
    """Applies the host rules to each outbound connection, and records the decision."""

    def __init__(self, env: ProcessEnv, rules: Sequence[HostRule], record: Recorder) -> None:
        self.rules = rules
        self._env = env
        self._record = record

    async def route(
        self, host: str, port: int, *, secure: bool, via: str, is_plain_tcp: bool = False
    ) -> Route:
        """Check a connection to `host`, which must be canonical, and return its route.

        `via` names the requester in the audit log. `is_plain_tcp` says that the client asked for
        no proxy. Raise `Refused` if the policy denies the connection, and `OSError` if the name
        does not resolve or the proxy setting is invalid.
        """
        entry = {"host": host, "port": port, "via": via}
        try:
            route = await self._decide(host, port, secure, is_plain_tcp)
        except (Refused, OSError) as error:
            self._record("network.connection", **entry, decision="deny", reason=str(error))
            raise
        proxy_host = route.upstream.hostname if route.upstream else None
        self._record(
            "network.connection",
            **entry,
            decision="allow",
            addresses=route.addresses,
            proxy=proxy_host,
        )
        return route

    async def _decide(self, host: str, port: int, secure: bool, is_plain_tcp: bool) -> Route:
        # Check the name first: even a DNS lookup would leak data to the name's owner.
        if not network.is_allowed(self.rules, host, port):
            raise Refused(network.refusal_message(host, port))
        upstream = None
        if not network.is_local(host):
            upstream = self._upstream_proxy(host, port, secure)
        loop = asyncio.get_running_loop()
        try:
            resolved = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if upstream is None:
                raise
            resolved = []  # Behind a company's proxy, often only the proxy can resolve names.
        addresses = list(dict.fromkeys(str(sockaddr[0]) for *_, sockaddr in resolved))
        for address in addresses:
            if reason := network.address_refusal(self.rules, host, port, address):
                raise Refused(reason)
        if is_plain_tcp and _is_private_service(addresses, port):
            # The job's proxy cannot reach the job's own database, and NO_PROXY seldom lists it.
            upstream = None
        return Route(addresses, upstream)

    def _upstream_proxy(self, host: str, port: int, secure: bool) -> SplitResult | None:
        """Return the proxy that the environment variables set for this host, if any."""
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        def setting(name: str) -> str | None:
            return self._env.variable(name) or self._env.variable(name.upper())

        url = setting("https_proxy" if secure else "http_proxy") or setting("all_proxy")
        no_proxy = setting("no_proxy") or ""
        if not url or proxy_bypass_environment(f"{host}:{port}", {"no": no_proxy}):
            return None
        if "://" not in url:
            url = f"http://{url}"
        try:
            upstream = urlsplit(url)
            if upstream.scheme in ("http", "https") and upstream.hostname and upstream.port != 0:
                return upstream
        except ValueError:
            pass
        raise OSError("the job's proxy variable is not an http:// or https:// URL")


def _is_private_service(addresses: Sequence[str], port: int) -> bool:
    if not addresses or port in network.WEB_PORTS:
        return False
    return all(network.is_private(address) for address in addresses)
