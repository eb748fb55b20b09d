"""Asking the kernel about a namespace's TCP sockets. See sock_diag(7)."""

import socket
import struct
from collections.abc import Iterator

Endpoint = tuple[str, int]

_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_REQUEST = struct.Struct("=BBxxI2s2s16s16sI8s")  # inet_diag_req_v2
_ENTRY = struct.Struct("=BBxx2s2x16s44xI")  # inet_diag_msg: family, state, port, address, inode.
_BY_FAMILY, _ONE, _ALL = 20, 0x1, 0x301
_LISTEN, _ANY_STATE, _NO_COOKIE = 10, 0xFFFFFFFF, b"\xff" * 8
_NOWHERE = ("0.0.0.0", 0)


def inode_of(table: socket.socket, source: Endpoint, destination: Endpoint) -> int:
    """Of the socket that made this connection. 0 if no process has it any more."""
    found = list(_query(table, _ONE, socket.AF_INET, _ANY_STATE, source, destination))
    return found[0][1] if found else 0


def listening(table: socket.socket) -> list[Endpoint]:
    return [
        endpoint
        for family in (socket.AF_INET, socket.AF_INET6)
        for endpoint, _ in _query(table, _ALL, family, 1 << _LISTEN, _NOWHERE, _NOWHERE)
    ]


def _query(
    table: socket.socket, flags: int, family: int, states: int, near: Endpoint, far: Endpoint
) -> Iterator[tuple[Endpoint, int]]:
    """The kernel answers within the call, so this never waits. Read it to its end."""
    ports = (near[1].to_bytes(2), far[1].to_bytes(2))
    addresses = (socket.inet_aton(near[0]), socket.inet_aton(far[0]))
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, states, *ports, *addresses, 0, _NO_COOKIE)
    table.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, flags, 0, 0) + request)
    while True:
        data, offset = table.recv(65536), 0
        while offset < len(data):
            length, kind, *_ = _HEADER.unpack_from(data, offset)
            if kind != _BY_FAMILY:  # The end of a list, or no such socket.
                return
            family, state, port, address, inode = _ENTRY.unpack_from(data, offset + _HEADER.size)
            address = address[:4] if family == socket.AF_INET else address
            # Where a connection is gone, the kernel offers whoever listens on its port instead.
            if flags == _ALL or state != _LISTEN:
                yield (socket.inet_ntop(family, address), int.from_bytes(port)), inode
            offset += (length + 3) & ~3
        if flags == _ONE:
            return
