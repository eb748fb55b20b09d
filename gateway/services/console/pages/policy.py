"""What would be asked, and what no longer is."""

import asyncio
import time

from aiohttp import web

from adapters.console.adapter import OWNER
from approvals.explanation import explain
from approvals.standing import grants_listing
from approvals.standing.suggest import Proposal, lifts_a_quorum, propose
from approvals.standing.suggest_history import from_file
from core import audit
from core.config.editing import add_to_list
from core.errors import GatehouseError
from gateway.chat.router import MAX_MESSAGE
from gateway.services.console.page_request import PageRequest
from sandbox.base.sites import default_site
from sandbox.owner_site import owner_site

SUGGEST_DAYS = 90


async def _page(visit: PageRequest) -> web.Response:
    grants = await visit.gateway.store.scan(grants_listing.listing, visit.config, time.time())
    return await visit.show("policy", grants=grants, settings=visit.config.approvals)


async def _check(visit: PageRequest) -> web.Response:
    command, config = visit.text("command", MAX_MESSAGE), visit.config
    if not command.strip():
        raise GatehouseError("Type a command first.")
    site = owner_site(visit.gateway.backends)
    result = await visit.gateway.store.scan(explain, command, site, config, time.time())
    return await visit.show("verdict", verdict=result)


async def _revoke(visit: PageRequest) -> web.Response:
    home, grant = visit.gateway.source.home, visit.text("grant")
    await asyncio.to_thread(
        grants_listing.withdraw, home, visit.config, grant, by=OWNER.key, now=time.time()
    )
    return visit.tell("Revoked.")


async def _suggestions(visit: PageRequest) -> web.Response:
    proposals = await asyncio.to_thread(_proposals, visit)
    return await visit.show("suggestions", proposals=proposals, days=SUGGEST_DAYS)


async def _accept(visit: PageRequest) -> web.Response:
    """Takes an id, so that nothing but a present suggestion can be added."""
    proposal = (await asyncio.to_thread(_proposals, visit)).get(visit.text("suggestion"))
    if proposal is None:
        raise GatehouseError("That is no longer suggested. Nothing was added.")
    if lifts_a_quorum(proposal, visit.config):
        raise GatehouseError(
            "This entry could cover what approvals.quorum keeps for several people, so one "
            "sign-in cannot add it. Write it in config.yaml. Nothing was added."
        )
    entry, gateway = proposal.pattern, visit.gateway
    await gateway.store.write(
        audit.record, "grant", now=time.time(), person=OWNER.key, subject=entry, outcome="added"
    )
    await asyncio.to_thread(add_to_list, gateway.source.home, "command_allowlist", entry)
    return visit.tell(f"Added to command_allowlist: {entry}")


def _proposals(visit: PageRequest) -> dict[str, Proposal]:
    home = visit.gateway.source.home
    history = from_file(home.database, time.time() - SUGGEST_DAYS * 86_400)
    found = propose(history, default_site(visit.config, home), visit.config)
    return {grants_listing.entry_id(each.pattern): each for each in found}


ROUTES = {
    "GET policy": _page,
    "POST check": _check,
    "POST revoke-grant": _revoke,
    "GET suggestions": _suggestions,
    "POST accept": _accept,
}
