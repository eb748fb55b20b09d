"""Who asks to be let in, and who is."""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web

from adapters.console.adapter import CHAT, OWNER
from approvals.standing import grants_listing
from core import audit
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError
from core.events import Press
from core.people import Person, Role
from core.store import Store
from gateway.access import authorization, mentions, strangers
from gateway.access.strangers import Strangers
from gateway.services.console import listed, names
from gateway.services.console.page_request import Handler, PageRequest
from pairing import codes
from pairing.errors import PairingError

MAX_SHOWN = 500


class PeoplePage:
    name = "people"

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        strangers: Strangers,
        access_changed: Callable[[], None],
    ) -> None:
        self._store, self._source, self._strangers = store, source, strangers
        self._access_changed = access_changed

    def routes(self) -> dict[str, Handler]:
        return {
            "GET people": self._page,
            "POST pair": self._pair,
            "POST revoke-person": self._revoke,
            "POST remove-mention": self._remove_mention,
        }

    async def _page(self, request: PageRequest) -> web.Response:
        config, now, wanted = request.config, time.time(), request.text("find").strip()

        def read(db: Db) -> dict[str, object]:
            everyone = [
                each._replace(person=names.named(db, each.person))
                for each in authorization.everyone(db, config)
            ]
            found = [each for each in everyone if wanted.casefold() in each.person.label.casefold()]
            waiting, left = codes.pending(db, now), _left_behind(db, config)
            return {
                "waiting": [
                    (each, mentions.once_admitted(config, each.person)) for each in waiting
                ],
                "left": [(each, listed.obstacle(config, each)) for each in left[:MAX_SHOWN]],
                "lockouts": codes.lockouts(db, now),
                "admitted": found[:MAX_SHOWN],
                "listed": {
                    each.person for each in everyone if listed.is_listed(config, each.person)
                },
                "total": len(everyone),
                "paired": {each.person.key: each for each in codes.paired(db)},
                "warnings": authorization.warnings(db, config, {each.person.key for each in left}),
                "first_owns": authorization.may_own(config) and not codes.paired(db),
            }

        facts = await self._store.scan(read)
        return await request.show(
            "people", find=wanted, platforms=config.enabled_platforms(), **facts
        )

    async def _pair(self, request: PageRequest) -> web.Response:
        config, now = request.config, time.time()
        request_id, verb = request.text("request"), request.text("verb")

        def decide(db: Db) -> str:
            waiting = next((p for p in codes.pending(db, now) if p.request_id == request_id), None)
            if waiting and verb == "approve" and not authorization.owners(db, config):
                return self._pair_without_owners(db, request, waiting, now)
            # As a press on an owner's notice, so that those notices follow.
            data = f"{strangers.BUTTON}:{request_id}:{verb}"
            press = Press(key="", chat=CHAT, sender=OWNER, sent_at=now, message_id="", data=data)
            return self._strangers.press(db, press, Role.OWNER)

        return request.tell(await self._store.write(decide))

    def _pair_without_owners(
        self, db: Db, request: PageRequest, waiting: codes.Pending, now: float
    ) -> str:
        may_own = authorization.may_own(request.config)
        paired = codes.attempt(
            db, waiting.platform, waiting.request_id, by=OWNER.key, now=now, may_own=may_own
        )
        if isinstance(paired, PairingError):
            return str(paired)
        self._strangers.welcome(db)
        return "They were admitted" + (", and are the owner." if paired.owner else ".")

    async def _revoke(self, request: PageRequest) -> web.Response:
        person = Person(request.text("platform"), request.text("user"))
        was = await self._store.write(
            codes.revoke, person.platform, person.id, by=OWNER.key, now=time.time()
        )
        try:
            if listed.is_listed(request.config, person):
                await asyncio.to_thread(listed.remove, self._source.home, request.config, person)
            elif was is None:
                raise GatehouseError(f"{person.key} is neither paired nor listed.")
        finally:
            self._access_changed()  # Stops whatever they may no longer run.

        def conclude(db: Db) -> str:
            if was is None:
                facts = {"by": OWNER.key}
                audit.record(
                    db,
                    "access",
                    now=time.time(),
                    person=person.key,
                    outcome="revoked",
                    details=facts,
                )
            if ways := authorization.ways_in(db, self._source.current, person):
                return " ".join([*ways, "To shut them out, change that in .env or config.yaml."])
            grants_listing.revoke_person(db, person.key)
            said = [f"Revoked {person.key}.", *mentions.left_behind(self._source.current, person)]
            if was and was.owner:
                said.append("Nobody inherits their ownership: set gateway.owners.")
            return " ".join(said)

        return request.tell(await self._store.write(conclude))

    async def _remove_mention(self, request: PageRequest) -> web.Response:
        """Only of someone who is not admitted, so that it cannot change a working policy."""
        config, wanted = request.config, (request.text("setting"), request.text("entry"))
        left = await self._store.scan(_left_behind, config)
        mention = next((each for each in left if (each.key, each.entry) == wanted), None)
        if mention is None:
            raise GatehouseError("That entry has gone, or its person is admitted. Nothing changed.")
        await asyncio.to_thread(listed.remove_mention, self._source.home, config, mention)
        await self._store.write(
            audit.record,
            "access",
            now=time.time(),
            person=mention.person.key,
            subject=mention.key,
            outcome="removed",
            details={"by": OWNER.key},
        )
        return request.tell(f"Removed {mention.person.key} from {mention.key}.")


def _left_behind(db: Db, config: Config) -> list[mentions.Mention]:
    named = mentions.mentions(config)
    return [each for each in named if not authorization.anywhere(db, config, each.person)]
