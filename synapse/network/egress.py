"""Decides on every connection that the sandbox or a web tool asks for, and audits it."""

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
    """The policy says no. The message names the host and the mend."""


class Route(Frozen):
    addresses: Sequence[str]
    """Those that were checked. Connecting to the name would resolve it again, maybe elsewhere."""
    upstream: SplitResult | None
    """The job's own proxy, which is given the name instead."""

    @property
    def upstream_headers(self) -> list[tuple[str, str]]:
        if not (self.upstream and self.upstream.username):
            return []
        pair = unquote(f"{self.upstream.username}:{self.upstream.password or ''}")
        return [("Proxy-Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]


class EgressFilter:
    def __init__(self, env: ProcessEnv, rules: Sequence[HostRule], record: Recorder) -> None:
        self.rules = rules
        self._env = env
        self._record = record

    async def route(self, host: str, port: int, *, secure: bool, via: str) -> Route:
        """How to reach `host`, whose name is canonical. Raises Refused, or OSError."""
        entry = {"host": host, "port": port, "via": via}
        try:
            route = await self._decide(host, port, secure)
        except (Refused, OSError) as error:
            self._record("network.connection", **entry, decision="deny", reason=str(error))
            raise
        upstream = route.upstream and route.upstream.hostname
        self._record(
            "network.connection",
            **entry,
            decision="allow",
            addresses=route.addresses,
            proxy=upstream,
        )
        return route

    async def _decide(self, host: str, port: int, secure: bool) -> Route:
        # The name is judged first, since a lookup alone would carry data to its owner's server.
        if not network.is_allowed(self.rules, host, port):
            raise Refused(network.refusal(host, port))
        upstream = None if network.is_local(host) else self._upstream(host, port, secure)
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )
        except socket.gaierror:
            if upstream is None:
                raise
            found = []  # Behind a company's proxy, often only the proxy can resolve names.
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        for address in addresses:
            if reason := network.address_refusal(self.rules, host, port, address):
                raise Refused(reason)
        return Route(addresses, upstream)

    def _upstream(self, host: str, port: int, secure: bool) -> SplitResult | None:
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        def setting(name: str) -> str | None:
            return self._env.variable(name) or self._env.variable(name.upper())

        url = setting("https_proxy" if secure else "http_proxy") or setting("all_proxy")
        if not url or proxy_bypass_environment(f"{host}:{port}", {"no": setting("no_proxy") or ""}):
            return None
        try:
            upstream = urlsplit(url if "://" in url else f"http://{url}")
            if upstream.scheme in ("http", "https") and upstream.hostname and upstream.port != 0:
                return upstream
        except ValueError:
            pass
        raise OSError("the job's proxy variable is not an http:// or https:// URL")
