"""A port that a command listens on is offered on the machine's loopback too."""

import asyncio
import errno
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from sandbox.network import socket_table
from sandbox.network.holder import GATE_PORT
from sandbox.network.namespace import Namespace
from sandbox.network.streams import FAULTS, Wire, join

MAX_PORTS = 32  # For one workspace.
_INSIDE = {"0.0.0.0": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::": "::1", "::1": "::1"}
_INSIDE["::ffff:127.0.0.1"] = "127.0.0.1"

#: Runs a job for a socket that was just accepted, unless too many are open.
Spawn = Callable[[socket.socket, Callable[[Wire], Coroutine[Any, Any, None]]], object]


class Forwarding:
    def __init__(self, namespace: Namespace, taken: set[int], spawn: Spawn) -> None:
        """`taken` is shared by all workspaces, and holds the ports that are forwarded."""
        self._namespace, self._taken, self._spawn = namespace, taken, spawn
        self._listeners: dict[int, list[socket.socket]] = {}
        self.spared = {GATE_PORT}  # The gateway itself listens on these, inside.
        self._loop = asyncio.get_running_loop()

    def update(self, named: Callable[[], set[int]]) -> None:
        """Follow what listens inside now. `named` gives the ports that are never taken."""
        inside = {
            port: _INSIDE[address]
            for address, port in socket_table.listening(self._namespace.table)
            if address in _INSIDE and port not in self.spared
        }
        wanted = inside.keys() - named() if inside else set()
        for port in self._listeners.keys() - wanted:
            self._stop(port)
        for port in sorted(wanted - self._listeners.keys())[: MAX_PORTS - len(self._listeners)]:
            with suppress(OSError):  # Something else has it. It is tried again next time.
                self._start(port, inside[port])

    def close(self) -> None:
        for port in list(self._listeners):
            self._stop(port)

    def _start(self, port: int, address: str) -> None:
        listeners = [socket.create_server(("127.0.0.1", port))]
        try:
            listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:  # `localhost` would mean two programs.
                listeners[0].close()
                raise
        for listener in listeners:
            listener.setblocking(False)
            self._loop.add_reader(listener, self._accept, listener, (address, port))
        self._listeners[port] = listeners
        self._taken.add(port)

    def _stop(self, port: int) -> None:
        self._taken.discard(port)
        for listener in self._listeners.pop(port):
            self._loop.remove_reader(listener)
            listener.close()

    def _accept(self, listener: socket.socket, inside: socket_table.Endpoint) -> None:
        with suppress(OSError):
            self._spawn(listener.accept()[0], partial(self._forward, inside))

    async def _forward(self, inside: socket_table.Endpoint, visitor: Wire) -> None:
        family = socket.AF_INET6 if ":" in inside[0] else socket.AF_INET
        with (
            suppress(*FAULTS),
            await asyncio.to_thread(self._namespace.new_socket, family) as server,
        ):
            await self._loop.sock_connect(server, inside)
            await join(visitor, Wire(server))
