"""The network gate: a namespace for each workspace, whose only way out is the proxy."""

import asyncio
import ssl
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

import structlog

from approvals.actions import Caller
from approvals.connections import ConnectionPolicy, Origin
from core import descriptors
from core.clock import Clock
from core.config.schema import Config
from core.home import Home
from sandbox.base.backend import BackendError
from sandbox.base.passage import Passage
from sandbox.network import furnishings, secrets
from sandbox.network.furnishings import Furnishings
from sandbox.network.namespace import Namespace
from sandbox.network.ports import Ports
from sandbox.network.proxy import Proxy
from sandbox.network.routes import Routes
from sandbox.network.visit import Visit
from sandbox.network.workspace_network import WorkspaceNetwork

log = structlog.get_logger()
MAX_CONNECTIONS = 2048  # Of all workspaces.
MAX_IDLE_NETWORKS = 16
IDLE_SECONDS = 600
LOOK_SECONDS = 0.2  # How soon a new listening port is forwarded.
RECHECK_SECONDS = 2


class _Authority(Protocol):
    certificate: bytes

    def context_for(self, host: str) -> ssl.SSLContext: ...


class _GatedPassage(Passage):
    def __init__(
        self,
        network: WorkspaceNetwork,
        proxy: Proxy,
        origin: Origin,
        files: dict[str, str],
        names: list[str],
    ) -> None:
        super().__init__()
        self.clock, self._proxy = origin.clock, proxy
        self._network, self._visit = network, Visit(origin)
        self.namespace, self.files, self._secrets = network.namespace.entry, files, names
        network.arrive(self._visit)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return furnishings.variables(env, self._secrets)

    def started(self, pid: int) -> None:
        self._visit.process = pid

    async def renew(self, caller: Caller, clock: Clock) -> None:
        self._visit.origin = Origin(self._visit.origin.action, caller, clock)
        await self._proxy.recheck()
        self._visit.forget_notes()

    @property
    def notes(self) -> str:
        return self._visit.notes

    async def settle(self) -> None:
        await self._network.settle()
        await self._proxy.settle(self._visit)

    def leave(self, *, stopped: bool) -> None:
        self._network.depart(self._visit)
        self._visit.end(at_once=stopped)


class NetworkGate:
    def __init__(
        self, settings: Callable[[], Config], home: Home, policy: ConnectionPolicy
    ) -> None:
        self._settings, self._folder = settings, home.path / "network"
        self._ports = Ports(home)
        self._routes = Routes(settings, home.path, self._ports)
        self._proxy = Proxy(settings, policy, self._routes, self._certify)
        self._furnishings = Furnishings(self._folder)
        self._authority: _Authority | None = None
        self._networks: dict[WorkspaceNetwork, Path] = {}
        self._building = asyncio.Lock()
        self._in_use = asyncio.Event()
        # Each takes two descriptors, so together they get a quarter of the limit.
        self._most_connections = min(MAX_CONNECTIONS, descriptors.raise_limit() // 8)
        self._tending = asyncio.create_task(self._tend())

    async def enter(self, workspace: Path, origin: Origin) -> Passage:
        """Raises `BackendError`."""
        config = self._settings()
        names = secrets.serving(config, origin.caller)
        try:
            async with self._building:
                if self._tending.done():
                    raise BackendError("The gateway is stopping.")
                trust = await asyncio.to_thread(self._trust, config) if names else {}
                network = self._network_of(workspace) or await self._build(workspace)
                await network.bridge(origin.servers)
        except OSError as error:
            raise BackendError(f"The network gate could not be set up: {error}.") from error
        self._in_use.set()
        files = self._furnishings.for_names | trust
        return _GatedPassage(network, self._proxy, origin, files, names)

    async def recheck(self) -> None:
        await self._proxy.recheck()

    async def close(self) -> None:
        async with self._building:
            self._tending.cancel()
            networks, self._networks = self._networks, {}
            await asyncio.gather(*(network.close() for network in networks))
            await asyncio.wait([self._tending])
        self._routes.close()

    def _network_of(self, workspace: Path) -> WorkspaceNetwork | None:
        for network, root in self._networks.items():
            if root == workspace and network.namespace.can_be_entered:
                return network
        return None

    async def _build(self, workspace: Path) -> WorkspaceNetwork:
        def build() -> Namespace:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            _ = self._furnishings.for_names
            return Namespace()

        namespace = await asyncio.to_thread(build)
        network = WorkspaceNetwork(namespace, self._proxy, self._ports.forwarded, self._has_room)
        self._networks[network] = workspace
        return network

    def _has_room(self) -> bool:
        return sum(len(each.connections) for each in self._networks) < self._most_connections

    def _own_authority(self) -> _Authority:
        if not self._authority:
            from sandbox.network.authority import Authority

            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._authority = Authority(self._folder)
        return self._authority

    def _trust(self, config: Config) -> dict[str, str]:
        return self._furnishings.for_trust(self._own_authority().certificate, config.env)

    async def _certify(self, host: str) -> ssl.SSLContext:
        if not self._authority:  # The secret was added while a command ran.
            async with self._building:
                await asyncio.to_thread(self._own_authority)
        return await asyncio.to_thread(self._own_authority().context_for, host)

    async def _tend(self) -> None:
        checked = 0.0
        while True:
            await self._in_use.wait()
            await asyncio.sleep(LOOK_SECONDS)
            try:
                for network in self._networks:
                    network.accept()
                    network.forwarding.update(lambda: self._ports.named(self._settings()))
                if time.monotonic() - checked > RECHECK_SECONDS:
                    checked = time.monotonic()
                    await self.recheck()
                    await self._close_idle()
            except Exception:
                log.exception("the network gate's upkeep failed, and is tried again")

    async def _close_idle(self) -> None:
        async with self._building:
            idle = [each for each in self._networks if not (each.running or each.connections)]
            idle.sort(key=lambda network: network.last_used, reverse=True)
            for place, network in enumerate(idle):
                if (
                    place >= MAX_IDLE_NETWORKS
                    or time.monotonic() - network.last_used > IDLE_SECONDS
                ):
                    del self._networks[network]
                    await network.close()
            if not self._networks:
                self._in_use.clear()
