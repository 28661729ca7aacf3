"""Makes sockets of a sandbox's network listen, from outside the sandbox.

A socket stays in the network in which it was created, while the kernel checks the rights of the
process that uses it. Synapse made that network, so it may bind a low port or add an address
there. Nothing in the sandbox needs a capability for that.
"""

import fcntl
import itertools
import socket
import struct
from collections.abc import Sequence

from synapse.core.errors import Blocked
from synapse.network.forwards import PROXY_PORT, ForwardedPort
from synapse.sandbox.redirects import redirect_ports

_SIOCSIFADDR = 0x8916
_SIOCSIFNETMASK = 0x891C
_INTERFACE_REQUEST = struct.Struct("16sH2x4s16x")
"""A `struct ifreq`: an interface's name, an address family and an IPv4 address."""


def listen(
    forwards: Sequence[ForwardedPort], sockets: Sequence[socket.socket]
) -> dict[ForwardedPort, socket.socket]:
    """Return a listening socket for each forward that the kernel permits.

    `sockets` has one for each forward, and then a netlink socket if the kernel has nftables.
    Where root lacks a capability for a forward, the HTTP proxy still leads to its host.
    """
    new_ports = {}
    for netlink in sockets[len(forwards) :]:
        with netlink:
            new_ports = _move_ports(netlink, forwards)
    listeners = {}
    for forward, listener in zip(forwards, sockets, strict=False):
        try:
            if not forward.is_on_loopback:
                _add_address(listener, forward.address)
            port = new_ports.get((forward.address, forward.port), forward.port)
            listener.bind((forward.address, port))
        except PermissionError:
            listener.close()
        except OSError as error:
            message = f"The sandbox cannot listen on {forward.address}: {error.strerror}."
            raise Blocked("no_sandbox", message, hint="Allow the host by its name.") from error
        else:
            listener.listen()
            listeners[forward] = listener
    return listeners


def _move_ports(
    netlink: socket.socket, forwards: Sequence[ForwardedPort]
) -> dict[tuple[str, int], int]:
    """Redirect other machines' ports to unusual ones, and return those that were redirected.

    While anything listens on a port, at any address, no server can have that port on 0.0.0.0.
    """
    taken = {forward.port for forward in forwards}
    unused = (port for port in itertools.count(PROXY_PORT) if port not in taken)
    new_ports = {
        (forward.address, forward.port): next(unused)
        for forward in forwards
        if forward.needs_hosts_entry or not forward.is_on_loopback
    }
    if new_ports and redirect_ports(netlink, new_ports):
        return new_ports
    return {}


def _add_address(sandbox_socket: socket.socket, address: str) -> None:
    """Give the sandbox's loopback interface one more IPv4 address."""
    label = f"lo:{socket.inet_aton(address).hex()}".encode()
    for request, value in ((_SIOCSIFADDR, address), (_SIOCSIFNETMASK, "255.255.255.255")):
        argument = _INTERFACE_REQUEST.pack(label, socket.AF_INET, socket.inet_aton(value))
        fcntl.ioctl(sandbox_socket, request, argument)
