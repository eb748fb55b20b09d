"""What network a program gets: all of it, none, or what the gate lets through."""

import asyncio
import importlib
from pathlib import Path
from typing import Protocol

import structlog

from approvals.actions import Network, Place, Site
from approvals.connections import ConnectionPolicy, Origin
from approvals.grant import Grant
from core.config.source import ConfigSource
from sandbox.base.backend import BackendError
from sandbox.base.passage import Passage
from sandbox.network import namespace, secrets

log = structlog.get_logger()
RETRY_SECONDS = 30
_RELAYED = Path("relayed")  # Relative, so that no workspace has a name beneath it.
NO_GATE = "The network gate cannot be built, so a command has no network unless a card gave it."
_NO_BUBBLEWRAP = (
    "It needs the sandbox, with bubblewrap. For an open network, set terminal.network to true."
)


class _Gate(Protocol):
    async def enter(self, workspace: Path, origin: Origin) -> Passage: ...
    async def recheck(self) -> None: ...
    async def close(self) -> None: ...


class NetworkAccess:
    def __init__(self, source: ConfigSource, policy: ConnectionPolicy | None) -> None:
        self._source, self._policy = source, policy
        self._gate: _Gate | None = None
        self._trouble = ""
        self.has_worked = False  # In this run.

    async def probe(self) -> None:
        settings = self._source.current.terminal
        if settings.network == "ask" and settings.backend == "local":
            self._trouble = await asyncio.to_thread(namespace.trouble)
            self.has_worked |= not self._trouble

    async def keep_looking(self) -> None:
        """Notice when it is mended. A loss shows by itself, when a command cannot enter."""
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            try:
                if self._trouble:
                    await self.probe()
            except Exception:  # Such as too many threads. The gate stays shut meanwhile.
                log.exception("could not try the network gate, and will try again")

    def kind(self, *, bubblewrap: bool) -> Network:
        setting = self._source.current.terminal.network
        if setting != "ask":
            return Network.OPEN if setting else Network.NONE
        return Network.GATED if bubblewrap and not self._trouble else Network.CARD

    def notice(self, *, bubblewrap: bool) -> str:
        """Why the gate that the settings ask for is missing, and the fix. Empty if it is not."""
        local = self._source.current.terminal.backend == "local"
        if not (local and self.kind(bubblewrap=bubblewrap) is Network.CARD):
            return ""
        return f"{NO_GATE} {self._trouble if bubblewrap else _NO_BUBBLEWRAP}"

    def warnings(self, *, bubblewrap: bool) -> list[str]:
        config, kind = self._source.current, self.kind(bubblewrap=bubblewrap)
        found = list(filter(None, [self.notice(bubblewrap=bubblewrap)]))
        for name in config.terminal.secrets:
            needs_gate = "" if kind is Network.GATED else "it needs the network gate"
            if fault := needs_gate or secrets.fault(config, name):
                found.append(f"terminal.secrets: no command can use {name}, as {fault}.")
        return found

    async def passage(self, grant: Grant, site: Site, workspace: Path) -> Passage:
        """Raises `BackendError` rather than leave the network open without a yes."""
        action, caller = grant.action, grant.caller
        if site.network in (Network.OPEN, Network.NONE):
            return Passage()
        if site.network is Network.CARD and action.arguments.get("network") is True:
            return Passage(opened=True)
        if site.place is Place.HOST:
            raise BackendError(
                "Not run: terminal.network is ask, which cannot be enforced without the sandbox, "
                "and no card gave this the network."
            )
        if action.place is Place.HOST or site.network is Network.CARD:
            return Passage()
        if not (caller and self._policy):
            return Passage()
        try:
            return await (await self._built(self._policy)).enter(workspace, Origin(action, caller))
        except BackendError as error:
            log.error("the network gate cannot be built", why=str(error))
            self._trouble = str(error)
            raise BackendError(f"Not run. {NO_GATE} {error} Try again.") from error

    async def for_relay(self, origin: Origin, kind: Network, workspace: Path) -> Passage:
        """Its namespace is not the caller's, who could otherwise pose as a server on localhost."""
        if kind is not Network.GATED or not self._policy:
            return Passage(opened=kind is Network.OPEN)
        return await (await self._built(self._policy)).enter(
            _RELAYED / workspace.relative_to("/"), origin
        )

    async def recheck(self) -> None:
        if self._gate:
            await self._gate.recheck()

    async def close(self) -> None:
        gate, self._gate = self._gate, None
        if gate:
            await gate.close()

    async def _built(self, policy: ConnectionPolicy) -> _Gate:
        if not self._gate:  # Its libraries take a while to load.
            await asyncio.to_thread(importlib.import_module, "sandbox.network.gate")
        from sandbox.network.gate import NetworkGate

        source = self._source
        self._gate = self._gate or NetworkGate(lambda: source.current, source.home, policy)
        return self._gate
