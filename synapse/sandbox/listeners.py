"""Makes sockets of a sandbox's network listen, from outside the sandbox.

A socket stays in the network in which it was created, while the kernel checks the rights of the
process that uses it. Synapse made that network, so it may bind a low port or add an address
there. Nothing in the sandbox needs a capability for that.
"""

import fcntl
import socket
import struct
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from synapse.network.forwards import ForwardedPort

_SIOCSIFADDR = 0x8916
_SIOCSIFNETMASK = 0x891C
_INTERFACE_REQUEST = struct.Struct("16sH2x4s16x")
"""A `struct ifreq`: an interface's name, an address family and an IPv4 address."""


def listen(sandbox_socket: socket.socket, forward: "ForwardedPort") -> bool:
    """Listen on a forwarded port, and return whether the kernel permits that.

    It may not where root lacks a capability. The HTTP proxy then still leads to the host.
    """
    try:
        if not forward.is_on_loopback:
            _add_address(sandbox_socket, forward.address)
        if forward.needs_hosts_entry:  # A server that sets this too can have the port on 0.0.0.0.
            sandbox_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sandbox_socket.bind((forward.address, forward.port))
    except PermissionError:
        return False
    sandbox_socket.listen()
    return True


def _add_address(sandbox_socket: socket.socket, address: str) -> None:
    """Give the sandbox's loopback interface one more IPv4 address."""
    label = f"lo:{socket.inet_aton(address).hex()}".encode()
    for request, value in ((_SIOCSIFADDR, address), (_SIOCSIFNETMASK, "255.255.255.255")):
        argument = _INTERFACE_REQUEST.pack(label, socket.AF_INET, socket.inet_aton(value))
        fcntl.ioctl(sandbox_socket, request, argument)
