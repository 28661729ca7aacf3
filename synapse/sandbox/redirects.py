"""Redirects TCP ports in a sandbox's network, with nftables.

Few machines have the `nft` program, so the rules are sent over netlink. The numbers are those of
the kernel's `nf_tables.h`. In `nft`'s words, each rule of the one chain is:

    ip daddr ADDRESS tcp dport PORT dnat to :NEW_PORT
"""

import socket
import struct
from collections.abc import Mapping

_HEADER = struct.Struct("=IHHIIB3s")
"""A `nlmsghdr` and a `nfgenmsg`: length, type, flags, sequence, sender, family and subsystem."""
_ERROR_CODE = slice(16, 20)
_SUBSYSTEM = 10
_BATCH_BEGIN = 0x10
_BATCH_END = 0x11
_NEW_TABLE = 0xA00
_NEW_CHAIN = 0xA03
_NEW_RULE = 0xA06
_REQUEST = 0x1
_ACKNOWLEDGE = 0x4
_CREATE = 0x400

_NAME = b"synapse\0"
_OUTPUT_HOOK = 3
_NAT_PRIORITY = -100
_REGISTER = 1
_IP_HEADER = 1
_TCP_HEADER = 2
_EQUAL = 0
_DESTINATION_NAT = 1


def redirect_ports(netlink: socket.socket, new_ports: Mapping[tuple[str, int], int]) -> bool:
    """Lead connections to each IPv4 address and port to its new port. Return whether that worked.

    The rules apply in the network in which the socket `netlink` was created.
    """
    hook = _attributes({1: _OUTPUT_HOOK, 2: _NAT_PRIORITY})
    rules = [_rule(address, port, new_port) for (address, port), new_port in new_ports.items()]
    batch = [
        _message(_BATCH_BEGIN, 0),
        _message(_NEW_TABLE, _CREATE, _attributes({1: _NAME})),
        _message(_NEW_CHAIN, _CREATE, _attributes({1: _NAME, 3: _NAME, 4: hook, 7: b"nat\0"})),
        *(_message(_NEW_RULE, _CREATE, rule) for rule in rules[:-1]),
        _message(_NEW_RULE, _CREATE | _ACKNOWLEDGE, rules[-1]),
        _message(_BATCH_END, 0),
    ]
    try:
        netlink.sendto(b"".join(batch), (0, 0))
        reply = netlink.recv(4096, socket.MSG_DONTWAIT)  # Any error comes before the last reply.
    except OSError:
        return False
    return reply[_ERROR_CODE] == bytes(4)


def _rule(address: str, port: int, new_port: int) -> bytes:
    new_port_value = _attributes({1: new_port.to_bytes(2)})
    expressions = [
        *_match(_IP_HEADER, offset=9, value=bytes([socket.IPPROTO_TCP])),
        *_match(_IP_HEADER, offset=16, value=socket.inet_aton(address)),
        *_match(_TCP_HEADER, offset=2, value=port.to_bytes(2)),
        _expression(b"immediate", {1: _REGISTER, 2: new_port_value}),
        _expression(b"nat", {1: _DESTINATION_NAT, 2: socket.AF_INET, 5: _REGISTER}),
    ]
    return _attributes({1: _NAME, 2: _NAME, 4: b"".join(expressions)})


def _match(header: int, offset: int, value: bytes) -> list[bytes]:
    """Return the expressions that end a rule unless a packet has `value` at that place."""
    return [
        _expression(b"payload", {1: _REGISTER, 2: header, 3: offset, 4: len(value)}),
        _expression(b"cmp", {1: _REGISTER, 2: _EQUAL, 3: _attributes({1: value})}),
    ]


def _expression(name: bytes, arguments: Mapping[int, bytes | int]) -> bytes:
    return _attributes({1: _attributes({1: name + b"\0", 2: _attributes(arguments)})})


def _attributes(values: Mapping[int, bytes | int]) -> bytes:
    """Encode netlink attributes, which are given by their numbers."""
    encoded = b""
    for number, value in values.items():
        data = value.to_bytes(4, signed=True) if isinstance(value, int) else value
        padding = bytes(-len(data) % 4)
        encoded += struct.pack("=HH", 4 + len(data), number) + data + padding
    return encoded


def _message(kind: int, flags: int, body: bytes = b"") -> bytes:
    length = _HEADER.size + len(body)
    subsystem = _SUBSYSTEM.to_bytes(3)
    return _HEADER.pack(length, kind, _REQUEST | flags, 0, 0, socket.AF_INET, subsystem) + body
