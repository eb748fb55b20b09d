"""Who asks to be let in, and who is."""

import asyncio
import time

from aiohttp import web

from adapters.console.adapter import CHAT, OWNER
from approvals.standing import grants_listing
from core import audit
from core.database import Db
from core.errors import GatehouseError
from core.events import Press
from core.people import Person, Role
from gateway.access import authorization, strangers
from gateway.services.console import listed
from gateway.services.console.page_request import PageRequest
from pairing import codes
from pairing.errors import PairingError

MAX_SHOWN = 500


async def _page(visit: PageRequest) -> web.Response:
    config, now, wanted = visit.config, time.time(), visit.text("find").strip()

    def read(db: Db) -> dict[str, object]:
        everyone = authorization.everyone(db, config)
        found = [each for each in everyone if wanted.casefold() in each.person.label.casefold()]
        return {
            "waiting": codes.pending(db, now),
            "lockouts": codes.lockouts(db, now),
            "admitted": found[:MAX_SHOWN],
            "listed": {each.person for each in everyone if listed.is_listed(config, each.person)},
            "total": len(everyone),
            "paired": {each.person.key: each for each in codes.paired(db)},
            "warnings": authorization.warnings(db, config),
            "first_owns": authorization.may_own(config) and not codes.paired(db),
        }

    facts = await visit.gateway.store.scan(read)
    return await visit.show("people", find=wanted, platforms=config.enabled_platforms(), **facts)


async def _pair(visit: PageRequest) -> web.Response:
    gateway, config, now = visit.gateway, visit.config, time.time()
    request_id, verb = visit.text("request"), visit.text("verb")

    def decide(db: Db) -> str:
        waiting = next((p for p in codes.pending(db, now) if p.request_id == request_id), None)
        if waiting and verb == "approve" and not authorization.owners(db, config):
            return _pair_without_owners(db, visit, waiting, now)
        # As a press on an owner's notice, so that those notices follow.
        data = f"{strangers.BUTTON}:{request_id}:{verb}"
        press = Press(key="", chat=CHAT, sender=OWNER, sent_at=now, message_id="", data=data)
        return gateway.strangers.press(db, press, Role.OWNER)

    return visit.tell(await gateway.store.write(decide))


def _pair_without_owners(db: Db, visit: PageRequest, waiting: codes.Pending, now: float) -> str:
    may_own = authorization.may_own(visit.config)
    paired = codes.attempt(
        db, waiting.platform, waiting.request_id, by=OWNER.key, now=now, may_own=may_own
    )
    if isinstance(paired, PairingError):
        return str(paired)
    visit.gateway.strangers.welcome(db)
    return "They were admitted" + (", and are the owner." if paired.owner else ".")


async def _revoke(visit: PageRequest) -> web.Response:
    gateway, person = visit.gateway, Person(visit.text("platform"), visit.text("user"))
    was = await gateway.store.write(
        codes.revoke, person.platform, person.id, by=OWNER.key, now=time.time()
    )
    try:
        if listed.is_listed(visit.config, person):
            await asyncio.to_thread(listed.remove, gateway.source.home, visit.config, person)
        elif was is None:
            raise GatehouseError(f"{person.key} is neither paired nor listed.")
    finally:
        gateway.changes.follow_now()  # Stops whatever they may no longer run.

    def conclude(db: Db) -> str:
        if was is None:
            facts = {"by": OWNER.key}
            audit.record(
                db, "access", now=time.time(), person=person.key, outcome="revoked", details=facts
            )
        if ways := authorization.ways_in(db, gateway.source.current, person):
            return " ".join([*ways, "To shut them out, change that in .env or config.yaml."])
        grants_listing.revoke_person(db, person.key)
        orphaned = " Nobody inherits their ownership: set gateway.owners."
        return f"Revoked {person.key}.{orphaned if was and was.owner else ''}"

    return visit.tell(await gateway.store.write(conclude))


ROUTES = {"GET people": _page, "POST pair": _pair, "POST revoke-person": _revoke}
