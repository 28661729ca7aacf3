"""Which hosts may be reached, and at which addresses. Nothing here opens a connection."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass

from synapse.core.errors import InvalidError

WEB_PORTS = (80, 443)

_LABELS = re.compile(r"([a-z0-9_]([a-z0-9_-]*[a-z0-9_])?\.)*[a-z]([a-z0-9_-]*[a-z0-9])?")


def canonical_host(host: str) -> str:
    """One spelling for each name and address. Raises ValueError for anything else."""
    try:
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


@dataclass(frozen=True)
class HostRule:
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
        except ValueError:
            raise InvalidError(
                "usage",
                f"{text!r} is not a host.",
                hint="Write HOST or HOST:PORT, such as pypi.org, *.example.com or localhost:5432.",
            ) from None
        return cls(host, int(match[3]) if match[3] else None)

    def __str__(self) -> str:
        return address_text(self.host, self.port)

    def covers(self, host: str, port: int) -> bool:
        is_named = host.endswith(self.host[1:]) if self.host[0] == "*" else host == self.host
        return is_named and port in (WEB_PORTS if self.port is None else (self.port,))


def is_allowed(rules: Iterable[HostRule], host: str, port: int) -> bool:
    return any(rule.covers(host, port) for rule in rules)
