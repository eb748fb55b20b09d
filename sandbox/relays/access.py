"""Which programs are relayed here, and giving each command its door."""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from weakref import WeakSet

from approvals.actions import Network, Place, Site
from approvals.classifier.relays.configured import relays_of
from approvals.connections import Origin
from approvals.grant import Grant
from approvals.relayed import RelayPolicy
from core.config.schema import Config
from sandbox.base.backend import BackendError, Workspace
from sandbox.base.passage import Passage
from sandbox.base.view import View, entries
from sandbox.commands import environment
from sandbox.local.backend import LocalBackend
from sandbox.network.access import NetworkAccess
from sandbox.relays import shims
from sandbox.relays.call import Equipment, Setting
from sandbox.relays.door import Door
from sandbox.relays.logins import login_of

FRESH_SECONDS = 5  # How long a look at the disk serves.


def names(config: Config, network: Network) -> tuple[str, ...]:
    """For a bubblewrap sandbox. One that could not reach its servers is left to the host."""
    online = network in (Network.OPEN, Network.GATED)
    relays = relays_of(config.terminal.relays).items()
    return tuple(name for name, relay in relays if online or not login_of(relay.settings).remote)


def installed(config: Config, plantable: list[str], wanted: tuple[str, ...]) -> dict[str, str]:
    """Each one's real file. Blocks."""
    path = _search_path(config, plantable)
    found = {name: shutil.which(name, path=path) for name in wanted}
    return {name: file for name, file in found.items() if file}


def _search_path(config: Config, plantable: list[str]) -> str:
    """A version manager's shims choose a program by the files in the caller's directory."""
    folders = environment.for_host(environment.inherited(config), plantable)["PATH"].split(":")
    return ":".join(each for each in folders if os.path.basename(each.rstrip("/")) != "shims")


class Relays:
    def __init__(self, network: NetworkAccess, policy: RelayPolicy | None) -> None:
        self._network, self._policy = network, policy
        self._folder: Path | None = None
        self._shims: dict[tuple[tuple[str, str], ...], Path] = {}
        self._equipped: tuple[object, float, Equipment] | None = None
        self._equipping = asyncio.Lock()
        self._doors: WeakSet[Door] = WeakSet()

    async def passage(
        self,
        inner: Passage,
        grant: Grant,
        config: Config,
        backend: LocalBackend,
        workspace: Workspace,
        site: Callable[[], Site],
    ) -> Passage:
        """`inner`, with a door if the command is to have one. Raises `BackendError`."""
        now = site()
        if not (self._policy and grant.caller and now.relays) or grant.action.place is Place.HOST:
            return inner

        async def network(origin: Origin) -> Passage:
            return await self._network.for_relay(origin, now.network, workspace.root)

        async def view() -> View:
            recent = backend.recent_view(workspace, FRESH_SECONDS)
            return recent or await asyncio.to_thread(backend.view, workspace)

        try:
            equipment = await self._equipment(config, backend, now.relays)
            setting = Setting(
                Origin(grant.action, grant.caller, inner.clock),
                equipment,
                self._policy,
                site,
                view,
                network,
                lambda pid: backend.limiter.hold_beside(pid, door.pid),
                lambda _: None,
                {},
                workspace.home.with_name("relayed"),
            )
            door = Door(inner, setting)
        except OSError as error:
            raise BackendError(f"Not run: the relays could not be set up ({error}).") from error
        self._doors.add(door)
        return door

    async def close(self) -> None:
        calls = (call for door in self._doors for call in door.calls)
        await asyncio.gather(*calls, return_exceptions=True)
        folder, self._folder, self._shims, self._equipped = self._folder, None, {}, None
        if folder:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _equipment(
        self, config: Config, backend: LocalBackend, wanted: tuple[str, ...]
    ) -> Equipment:
        async with self._equipping:
            key, last = (backend, wanted), self._equipped
            if not last or last[0] != key or time.monotonic() - last[1] > FRESH_SECONDS:
                equipment = await asyncio.to_thread(self._equip, config, backend, wanted)
                last = self._equipped = key, time.monotonic(), equipment
            return last[2]

    def _equip(self, config: Config, backend: LocalBackend, wanted: tuple[str, ...]) -> Equipment:
        if not (self._folder and self._folder.exists()):
            self._folder, self._shims = _new_folder(backend.private_folder / "relays"), {}
        programs = installed(config, backend.plantable(), wanted)
        if (key := tuple(programs.items())) not in self._shims:  # Commands may still use the old.
            folder = Path(tempfile.mkdtemp(prefix="shims-", dir=self._folder))
            shims.write(folder, programs)
            self._shims[key] = folder
        env = environment.shareable(config, {**os.environ, **config.env})
        env["PATH"] = _search_path(config, backend.plantable())
        relays = relays_of(config.terminal.relays)
        return Equipment(relays, programs, self._shims[key], self._folder, env, backend.bubblewrap)


def _new_folder(parent: Path) -> Path:
    """One for each process. Those of processes that have gone are cleared away."""
    parent.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for entry in entries(str(parent)):
        if not os.path.exists(f"/proc/{entry.name.partition('-')[0]}"):
            shutil.rmtree(entry.path, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent))
