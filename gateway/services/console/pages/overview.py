"""How often people are asked, about what, and what would spare them the needless cards."""

import time
from collections import Counter
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo

from aiohttp import web

from core import audit
from core.config.schema import Config
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.store import Store
from gateway.services.console import names
from gateway.services.console.page_request import Handler, PageRequest
from gateway.services.console.story import cards, index
from gateway.services.console.story.remedies import Remedies
from sandbox.base.sites import default_site

PERIODS = (7, 30, 90)  # Days.
MAX_CAUSES = 12
MAX_PEOPLE = 10
_DECISIONS = ("allowed", "approved", "denied", "blocked")


class OverviewPage:
    name = "overview"

    def __init__(self, store: Store) -> None:
        self._store = store

    def routes(self) -> dict[str, Handler]:
        return {"GET overview": self._page}

    async def _page(self, request: PageRequest) -> web.Response:
        if (period := request.number("days") or 30) not in PERIODS:
            raise GatehouseError("The period is 7, 30 or 90 days.")
        with suppress(StoreError):  # On a full disk, the page says what is not counted yet.
            await index.catch_up(self._store)
        facts = await self._store.scan(self._facts, request.config, request.zone, period)
        return await request.show("overview", period=period, periods=PERIODS, **facts)

    def _facts(self, db: Db, config: Config, zone: tzinfo, period: int) -> dict[str, object]:
        now = time.time()
        first = datetime.fromtimestamp(now, zone).date() - timedelta(period - 1)
        asked = cards.since(db, _start(first, zone))
        days = {first + timedelta(number): Counter[str]() for number in range(period)}
        for card in asked:
            days.get(datetime.fromtimestamp(card.at, zone).date(), Counter())[card.answer] += 1
        remedies = Remedies(db, config, default_site(config, self._store.home), now)
        causes, requesters = cards.by_cause(asked), cards.by_person(asked)[:MAX_PEOPLE]
        return {
            "first_day": first,
            "total": cards.Tally(asked),
            "is_cut": len(asked) == cards.MAX_COUNTED,
            "unindexed": index.is_far_behind(db) and sum(index.missing(db)),
            "cards_by_day": days,
            "decisions_by_day": _decisions(db, list(days), zone),
            "causes": [(*each, remedies.of(*each)) for each in causes[:MAX_CAUSES]],
            "more_causes": len(causes[MAX_CAUSES:]),
            "requesters": requesters,
            "labels": names.labels(db, dict(requesters)),
            "approvers": cards.by_approver(asked)[:MAX_PEOPLE],
        }


def _decisions(db: Db, days: list[date], zone: tzinfo) -> dict[date, Counter[str]]:
    midnights = [_start(day, zone) for day in (*days, days[-1] + timedelta(1))]
    found = {day: Counter[str]() for day in days}
    for day, counts in zip(days, audit.per_period(db, "decision", midnights), strict=True):
        for outcome, count in counts.items():
            found[day][outcome if outcome in _DECISIONS else "other"] += count
    return found


def _start(day: date, zone: tzinfo) -> float:
    return datetime.combine(day, datetime.min.time(), zone).timestamp()
