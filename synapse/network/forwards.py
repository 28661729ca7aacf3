"""The addresses and ports inside a sandbox that lead to the allowed hosts."""

import ipaddress
from collections.abc import Sequence

from synapse.core.frozen import Frozen
from synapse.policy.network import HostRule

PROXY_PORT = 31288
_MAX_FORWARDS = 250
"""One message can carry 253 sockets. Hosts beyond these are reached through the HTTP proxy."""
_ADDRESSES_FOR_NAMES = ipaddress.IPv4Network("127.77.0.0/16")


class ForwardedPort(Frozen):
    """A port inside the sandbox whose connections are passed to the `Proxy`."""

    address: str
    port: int
    host: str | None = None
    """The allowed host that the port is forwarded to, or None for the HTTP proxy's own port."""

    @property
    def is_on_loopback(self) -> bool:
        """Whether every sandbox has the address. A backend has to add any other."""
        return ipaddress.ip_address(self.address).is_loopback

    @property
    def needs_hosts_entry(self) -> bool:
        """Whether the host is a name, which must resolve to the address inside the sandbox."""
        return self.host not in (None, "localhost", self.address)


def forwarded_ports(rules: Sequence[HostRule]) -> list[ForwardedPort]:
    """Return the HTTP proxy's port, and then a forward for each port of each exactly named host."""
    exact = [rule for rule in rules if not (rule.is_wildcard or rule.why_ineffective)]
    # A host that is allowed with a port is the least likely to have a client that knows proxies.
    exact.sort(key=lambda rule: rule.port is None)
    exact = exact[:_MAX_FORWARDS]
    addresses = _addresses_inside([rule.host for rule in exact])
    forwards = {("127.0.0.1", PROXY_PORT): ForwardedPort("127.0.0.1", PROXY_PORT)}
    for rule in exact:
        if address := addresses.get(rule.host):
            for port in rule.ports:
                forwards.setdefault((address, port), ForwardedPort(address, port, rule.host))
    return list(forwards.values())[:_MAX_FORWARDS]


def _addresses_inside(hosts: Sequence[str]) -> dict[str, str]:
    """Return the address that each host has in the sandbox: its own, or for a name a new one."""
    unused = (str(ip) for ip in _ADDRESSES_FOR_NAMES.hosts() if str(ip) not in hosts)
    addresses = {"localhost": "127.0.0.1"}
    for host in hosts:
        if host in addresses:
            continue
        try:
            ip = ipaddress.ip_address(host)
        except ValueError:
            addresses[host] = next(unused)
            continue
        # With an IPv6 address on an interface, and no IPv4 one, glibc would resolve no name.
        if ip.version == 4 or host == "::1":
            addresses[host] = host
    return addresses
