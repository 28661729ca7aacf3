"""Which hosts may be reached, and at which addresses. Nothing here opens a connection."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import urljoin, urlsplit

from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

WEB_PORTS = (80, 443)

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_METADATA = frozenset(
    map(ipaddress.ip_address, ("168.63.129.16", "100.100.100.200", "fd00:ec2::254"))
)
"""The clouds' metadata services that are not link-local."""
_LABELS = re.compile(r"([a-z0-9_]([a-z0-9_-]*[a-z0-9_])?\.)*[a-z]([a-z0-9_-]*[a-z0-9])?")


def canonical_host(host: str) -> str:
    """One spelling for each name and address. Raises ValueError for anything else."""
    try:
        if "%" in host:  # An IPv6 zone, which may hold any text.
            raise ValueError(host)
        return str(ipaddress.ip_address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        name = host.removesuffix(".").encode("idna").decode().lower()
    # The last label starts with a letter, since resolvers read `0x7f.1` as an address.
    if len(name) > 253 or not _LABELS.fullmatch(name):
        raise ValueError(f"{host!r} is not a host name")
    return name


def address_text(host: str, port: int | None) -> str:
    name = f"[{host}]" if ":" in host else host
    return name if port is None else f"{name}:{port}"


class Url(Frozen):
    """Parsed once, so that the host that is decided on is the host that is asked."""

    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, text: str, base: "Url | None" = None) -> "Url":
        url = urlsplit(urljoin(str(base or ""), text.strip()))
        if url.scheme not in ("http", "https") or not url.hostname or url.username is not None:
            raise ValueError(text)
        port = url.port or WEB_PORTS[url.scheme == "https"]
        # As the server will read it: `/a/../b` is `/b`.
        path = urljoin("http://host/", f"/.{url.path}").removeprefix("http://host")
        path = (path if "/." in url.path else url.path or "/") + (
            f"?{url.query}" if url.query else ""
        )
        return cls(url.scheme, canonical_host(url.hostname), port, path)

    @property
    def authority(self) -> str:
        is_usual = self.port == WEB_PORTS[self.scheme == "https"]
        return address_text(self.host, None if is_usual else self.port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


class HostRule(Frozen):
    """`example.com`, `*.example.com` or `*`, on one port or else on those of the web."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "HostRule":
        match = re.fullmatch(r"(\*\.|\*(?=:|$))?(\[.+\]|[^:]*)(?::([0-9]{1,5}))?", text.strip())
        try:
            if match is None or not 0 < int(match[3] or 1) < 2**16:
                raise ValueError(text)
            host = "*" if match[1] == "*" else (match[1] or "") + canonical_host(match[2])
            if host.startswith("*.") and not _LABELS.fullmatch(host[2:]):
                raise ValueError(text)
        except ValueError:
            raise InvalidError(
                "usage",
                f"{text!r} is not a host.",
                hint="Write HOST or HOST:PORT, such as pypi.org, *.example.com or localhost:5432.",
            ) from None
        return cls(host, int(match[3]) if match[3] else None)

    def __str__(self) -> str:
        return address_text(self.host, self.port)

    @property
    def why_ineffective(self) -> str | None:
        """Why this rule lets nothing through, if that shows without a lookup."""
        address = "127.0.0.1" if self.host == "localhost" else self.host
        if self.host[0] == "*" or _LABELS.fullmatch(address):
            return None
        return address_refusal([self], self.host, self.port or WEB_PORTS[0], address)

    def covers(self, host: str, port: int) -> bool:
        is_named = host.endswith(self.host[1:]) if self.host[0] == "*" else host == self.host
        return is_named and port in (WEB_PORTS if self.port is None else (self.port,))


def is_allowed(rules: Iterable[HostRule], host: str, port: int) -> bool:
    return any(rule.covers(host, port) for rule in rules)


def refusal(host: str, port: int) -> str:
    """Why a host that no rule covers is refused, with the mend."""
    needs_port = port not in WEB_PORTS or is_local(host) or not _LABELS.fullmatch(host)
    rule = address_text(host, port if needs_port else None)
    mend = f"to allow it: synapse network allow {rule}"
    return f"{address_text(host, port)} is not an allowed host; {mend}"


def address_refusal(rules: Iterable[HostRule], host: str, port: int, address: str) -> str | None:
    """Why `host` may not be reached at the `address` that it resolved to, if it may not."""
    ip = _unwrapped(ipaddress.ip_address(address))
    target = address_text(host, port)
    if ip.is_global and not (ip.is_multicast or ip.is_reserved or ip in _METADATA):
        return None
    if ip.is_link_local or ip.is_multicast or ip.is_unspecified or ip in _METADATA:
        return f"{target} leads to {ip}, which can never be allowed"
    if HostRule(host, port) in rules:
        return None
    return (
        f"{target} leads to the private address {ip}; to allow it: synapse network allow {target}"
    )


def is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _unwrapped(ip: Address) -> Address:
    """The IPv4 address that an IPv6 one only carries."""
    if isinstance(ip, ipaddress.IPv4Address):
        return ip
    if ip in _NAT64:
        return ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
    return ip.ipv4_mapped or ip.sixtofour or ip
