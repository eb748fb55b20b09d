"""What is waiting for an answer."""

from typing import NamedTuple

from aiohttp import web
from msgspec.structs import replace

from adapters.console.adapter import OWNER
from approvals.requests import sql as requests
from approvals.requests.broker import MAX_REASON
from approvals.requests.request import Choice, Request, Vote
from core import audit
from core.database import Db
from core.errors import GatehouseError
from core.store import Store
from gateway.cards import card_text
from gateway.cards.answers import NEEDS_NAMES, Answers, at_console
from gateway.cards.publisher import CardPublisher
from gateway.services.console.page_request import Handler, PageRequest

MAX_SHOWN = 50
_RECENT = 6


class Card(NamedTuple):
    request: Request
    where: str
    choices: list[Choice]
    quorum: int
    votes: list[Vote]
    diff_follows: bool


def _just_decided(db: Db) -> list[audit.Entry]:
    """Not what ran unasked, of which a busy gateway has many a second."""
    found = [
        entry
        for outcome in ("approved", "denied", "expired")
        for entry in audit.search(db, event="decision", outcome=outcome, limit=_RECENT)
    ]
    return sorted(found, key=lambda entry: -entry.id)[:_RECENT]


class ApprovalsPage:
    name = "approvals"

    def __init__(self, store: Store, cards: CardPublisher, answers: Answers) -> None:
        self._store, self._cards, self._answers = store, cards, answers

    def routes(self) -> dict[str, Handler]:
        return {"GET approvals": self._page, "POST answer": self._answer}

    async def _page(self, page_request: PageRequest) -> web.Response:
        def read(db: Db) -> dict[str, object]:
            waiting = sorted(requests.pending(db), key=lambda request: request.created_at)
            return {
                "cards": [self._card(db, page_request, request) for request in waiting[:MAX_SHOWN]],
                "more": len(waiting[MAX_SHOWN:]),
                "recent": [] if waiting else _just_decided(db),
            }

        facts = await self._store.scan(read)
        mode = page_request.config.approvals.mode
        return await page_request.show(
            "approvals", mode=mode, needs_names=NEEDS_NAMES, max_reason=MAX_REASON, **facts
        )

    def _card(self, db: Db, page_request: PageRequest, request: Request) -> Card:
        audience = self._cards.audience(db, request)
        choices = [
            choice
            for choice in (Choice.ONCE, Choice.SESSION, Choice.ALWAYS)
            if request.question.offers(choice)
            and (approver := at_console(request, audience, choice, page_request.session.counts_as))
            and (approver.is_owner or choice is not Choice.ALWAYS)
        ]
        votes = requests.votes(db, request.id)
        follows = card_text.diff_follows(request.question.action)
        return Card(request, card_text.where(request), choices, audience.quorum, votes, follows)

    async def _answer(self, page_request: PageRequest) -> web.Response:
        request_id, choice = page_request.text("request"), page_request.text("choice")
        if choice not in list(Choice):
            raise GatehouseError("Choose once, session, always or deny.")
        reason = page_request.text("reason", MAX_REASON) if choice == Choice.DENY else ""
        counts_as = page_request.session.counts_as
        person = replace(OWNER, name=counts_as.key) if counts_as else OWNER

        def decide(db: Db) -> str:
            request = requests.get(db, request_id)
            if request is None:
                raise GatehouseError("That request is not known here.")
            return self._answers.decide(
                db, request, person, Choice(choice), reason, counts_as=counts_as
            )

        return page_request.tell(await self._store.write(decide))
