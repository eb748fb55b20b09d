"""The gateway's end of one shim's connection."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable

from core.errors import GatehouseError
from sandbox.relays.inside import wire


class NotRelayed(GatehouseError):
    """This call alone fails, and its caller is shown the text."""


class Channel:
    def __init__(self, connected: socket.socket) -> None:
        self._socket, self._loop = connected, asyncio.get_running_loop()
        connected.setblocking(False)

    @property
    def peer(self) -> int:
        """The shim's process, as the machine numbers it."""
        packed = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack("3i", packed)[0])

    async def receive(self, keep: list[int] | None = None) -> tuple[bytes, bytes]:
        """A packet's kind and the rest. Its descriptors join `keep`. Raises `ConnectionError`."""
        await readable(self._socket.fileno())  # Even if it is, so that a flood holds up nobody.
        packet, descriptors = wire.receive(self._socket)
        dispose: Callable[[int], None] = os.close if keep is None else keep.append
        for each in descriptors:
            dispose(each)
        if not packet:
            raise ConnectionResetError("the shim has gone")
        return packet[:1], packet[1:]

    async def send(self, kind: bytes, rest: bytes = b"") -> None:
        await self._loop.sock_sendall(self._socket, kind + rest)


async def readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
