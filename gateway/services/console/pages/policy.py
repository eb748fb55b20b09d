"""What would be asked, and what no longer is."""

import asyncio
import time
from collections.abc import Mapping

from aiohttp import web

from adapters.console.adapter import OWNER
from approvals.standing import grants_listing, saved
from approvals.standing.suggest import Proposal, accept, lifts_a_quorum, propose
from approvals.standing.suggest_history import from_file
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import GatehouseError
from core.store import Store
from gateway.chat.router import MAX_MESSAGE
from gateway.services.console import names, reach
from gateway.services.console.forecast import Forecaster
from gateway.services.console.page_request import Handler, PageRequest
from gateway.services.console.seats import Seat, seats
from sandbox.backends import Backends
from sandbox.base.sites import default_site
from sandbox.owner_site import owner_site

SUGGEST_DAYS = 90
MAX_TARGET = 300
MAX_SEAT = 4000


class PolicyPage:
    name = "policy"

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        backends: Backends,
        forecaster: Forecaster,
        yolo: Mapping[str, bool],
    ) -> None:
        self._store, self._source, self._backends = store, source, backends
        self._forecaster, self._yolo = forecaster, yolo

    def routes(self) -> dict[str, Handler]:
        return {
            "GET policy": self._page,
            "POST check": self._check,
            "POST check-host": self._check_host,
            "POST revoke-grant": self._revoke,
            "GET suggestions": self._suggestions,
            "POST accept": self._accept,
        }

    async def _page(self, request: PageRequest) -> web.Response:
        config, site = request.config, owner_site(self._backends)
        grants = await self._store.scan(grants_listing.listing, config, time.time())
        known = await self._seats(config)
        return await request.show(
            "policy",
            seats=known,
            labels=await self._store.scan(names.labels, [each.who for each in grants]),
            conversations={each.caller.conversation.key: each.label for each in known.values()},
            grants=[each for each in grants if not each.is_of_a_host],
            hosts=[each for each in grants if each.is_of_a_host],
            relays=reach.relays(config, site),
            secrets=reach.secrets(config, site),
            settings=config.approvals,
            terminal=config.terminal,
            network=site.network,
        )

    async def _check(self, request: PageRequest) -> web.Response:
        command = request.text("command", MAX_MESSAGE)
        if not command.strip():
            raise GatehouseError("Type a command first.")
        seat = await self._seat(request)
        forecast = await self._forecaster.of_command(command, seat.caller, request.config)
        return await request.show("verdict", forecast=forecast, seat=seat)

    async def _check_host(self, request: PageRequest) -> web.Response:
        target, seat = request.text("host", MAX_TARGET), await self._seat(request)
        forecast = await self._forecaster.of_host(target, seat.caller, request.config)
        return await request.show("verdict", forecast=forecast, seat=seat)

    async def _seats(self, config: Config) -> dict[str, Seat]:
        return await self._store.scan(seats, config, list(self._yolo), time.time())

    async def _seat(self, request: PageRequest) -> Seat:
        key = request.text("as", MAX_SEAT) or OWNER.key
        if seat := (await self._seats(request.config)).get(key):
            return seat
        raise GatehouseError("That person or conversation is no longer listed. Choose another.")

    async def _revoke(self, request: PageRequest) -> web.Response:
        home, grant = self._source.home, request.text("grant")
        await asyncio.to_thread(
            grants_listing.withdraw, home, request.config, grant, by=OWNER.key, now=time.time()
        )
        return request.tell("Revoked.")

    async def _suggestions(self, request: PageRequest) -> web.Response:
        proposals = await asyncio.to_thread(self._proposals, request)
        return await request.show("suggestions", proposals=proposals, days=SUGGEST_DAYS)

    async def _accept(self, request: PageRequest) -> web.Response:
        """Takes an id, so that nothing but a present suggestion can be added."""
        proposals = await asyncio.to_thread(self._proposals, request)
        proposal = proposals.get(request.text("suggestion"))
        if proposal is None:
            raise GatehouseError("That is no longer suggested. Nothing was added.")
        if lifts_a_quorum(proposal, request.config):
            raise GatehouseError(
                "This entry could cover what approvals.quorum keeps for several people, so one "
                "sign-in cannot add it. Write it in config.yaml. Nothing was added."
            )
        await asyncio.to_thread(accept, self._source.home, proposal, by=OWNER.key, now=time.time())
        return request.tell(f"Added to {proposal.setting}: {proposal.pattern}")

    def _proposals(self, request: PageRequest) -> dict[str, Proposal]:
        home = self._source.home
        history = from_file(home.database, time.time() - SUGGEST_DAYS * 86_400)
        found = propose(history, default_site(request.config, home), request.config)
        return {saved.entry_id(each.pattern): each for each in found}
