"""One workspace's namespace: answering its DNS, and finding whose each connection is."""

import asyncio
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from sandbox.network import socket_table
from sandbox.network.attribution import Holders
from sandbox.network.forwarding import Forwarding
from sandbox.network.names import MAX_QUERY_BYTES, Names
from sandbox.network.namespace import Namespace
from sandbox.network.proxy import Proxy
from sandbox.network.streams import FAULTS, Wire, join
from sandbox.network.visit import Visit

log = structlog.get_logger()
MAX_CONNECTIONS = 1024
DYING_SECONDS = 1  # A command's last processes outlive it by a moment.
_ACCEPTS_AT_ONCE = 32
_LOOPBACK = "127.0.0.1"


def _on_loopback(servers: tuple[str, ...]) -> set[int]:
    parts = (each.rpartition(":") for each in servers)
    return {int(p) for host, _, p in parts if host in (_LOOPBACK, "localhost") and p.isdecimal()}


class WorkspaceNetwork:
    def __init__(
        self, namespace: Namespace, proxy: Proxy, forwarded: set[int], has_room: Callable[[], bool]
    ) -> None:
        self.namespace, self._proxy, self._has_room = namespace, proxy, has_room
        self.forwarding = Forwarding(namespace, forwarded, self._spawn)
        self.connections: set[asyncio.Task[None]] = set()
        self.running: list[Visit] = []  # The latest first.
        self.last_used = time.monotonic()
        self._ended: dict[Visit, float] = {}  # Those that a waiting connection may yet be from.
        self._names, self._holders = Names(), Holders()
        self._bridges: dict[int, socket.socket] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(namespace.listener, self.accept)
        self._loop.add_reader(namespace.dns, self._answer)

    def arrive(self, visit: Visit) -> None:
        self.accept()  # What is waiting is not this one's.
        self.running.insert(0, visit)

    async def bridge(self, servers: tuple[str, ...]) -> None:
        """Offer inside those of a relayed program's servers that are on the machine's loopback."""
        for port in _on_loopback(servers) - self._bridges.keys():
            listener = await asyncio.to_thread(self.namespace.new_socket, socket.AF_INET)
            try:
                listener.bind((_LOOPBACK, port))
                listener.listen()
            except OSError as error:  # Such as a low port. The program says what it cannot reach.
                log.warning("a relayed server cannot be offered", port=port, error=str(error))
                listener.close()
                continue
            self._bridges[port] = listener
            self.forwarding.spared.add(port)
            self._loop.add_reader(listener, self._cross, listener, port)

    def _cross(self, listener: socket.socket, port: int) -> None:
        with suppress(OSError):
            accepted, source = listener.accept()
            self._spawn(accepted, partial(self._carry_across, list(self.running), source, port))

    async def _carry_across(
        self, possible: list[Visit], source: socket_table.Endpoint, port: int, client: Wire
    ) -> None:
        visits = await self._narrow(possible, source, (_LOOPBACK, port)) if possible else []
        if visits and all(port in _on_loopback(each.origin.servers) for each in visits):
            with suppress(*FAULTS), socket.socket() as server:
                server.setblocking(False)
                await self._loop.sock_connect(server, (_LOOPBACK, port))
                await join(client, Wire(server))

    async def settle(self) -> None:
        """Wait until each connection so far has reached its command."""
        self.accept()
        if self.connections:
            await asyncio.sleep(0)
            await self._holders.settled()

    def depart(self, visit: Visit) -> None:
        self.running.remove(visit)
        self._ended[visit] = self.last_used = time.monotonic()

    async def close(self) -> None:
        self.forwarding.close()
        for listener in self._bridges.values():
            self._loop.remove_reader(listener)
            listener.close()
        self._loop.remove_reader(self.namespace.listener)
        self._loop.remove_reader(self.namespace.dns)
        for connection in self.connections:
            connection.cancel()
        await asyncio.gather(*self.connections, return_exceptions=True)
        await asyncio.to_thread(self.namespace.close)

    def accept(self) -> None:
        for _ in range(_ACCEPTS_AT_ONCE):
            try:
                accepted, source = self.namespace.listener.accept()
            except BlockingIOError:
                recent = time.monotonic() - DYING_SECONDS
                self._ended = {visit: at for visit, at in self._ended.items() if at > recent}
                return
            except OSError:  # Out of files for now, or the client has gone.
                return
            possible = [*self.running, *reversed(self._ended)]
            job = partial(self._serve, possible, source, accepted.getsockname())
            if not self._spawn(accepted, job):
                for visit in self.running:
                    visit.note("A connection was refused: too many are open at once.")

    def _spawn(
        self, accepted: socket.socket, job: Callable[[Wire], Coroutine[Any, Any, None]]
    ) -> bool:
        client = Wire(accepted)
        if len(self.connections) >= MAX_CONNECTIONS or not self._has_room():
            client.close(reset=True)
            return False
        task = asyncio.create_task(job(client))
        self.connections.add(task)
        task.add_done_callback(partial(self._done, client))
        return True

    def _done(self, client: Wire, task: asyncio.Task[None]) -> None:
        self.connections.discard(task)
        client.close()
        if not task.cancelled() and task.exception():
            log.error("a connection failed in the network gate", exc_info=task.exception())

    async def _serve(
        self,
        possible: list[Visit],
        source: socket_table.Endpoint,
        destination: socket_table.Endpoint,
        client: Wire,
    ) -> None:
        if possible and (host := self._names.host_at(destination[0])):
            visits = await self._narrow(possible, source, destination)
            await self._proxy.serve(client, visits, host, destination[1])

    async def _narrow(
        self, possible: list[Visit], source: socket_table.Endpoint, far: socket_table.Endpoint
    ) -> list[Visit]:
        """The command that holds the socket. If none does any more, all that could have."""
        if len(possible) == 1:
            return possible
        trees = {v.process: v for v in possible if v.process and v in self.running}
        inode = socket_table.inode_of(self.namespace.table, source, far)
        if (tree := await self._holders.find(inode, trees)) in trees:
            return [trees[tree]]
        first, *rest = possible
        # Those of the same turn that have just ended do not make the one that runs doubtful.
        return [
            first,
            *(v for v in rest if v in self.running or v.origin.caller != first.origin.caller),
        ]

    def _answer(self) -> None:
        with suppress(OSError):
            query, asker = self.namespace.dns.recvfrom(MAX_QUERY_BYTES)
            if answer := self._names.answer(query):
                self.namespace.dns.sendto(answer, asker)
