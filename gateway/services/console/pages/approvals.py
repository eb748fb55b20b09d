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
from gateway.cards import card_text
from gateway.cards.answers import NEEDS_NAMES, at_console
from gateway.services.console.page_request import PageRequest

MAX_SHOWN = 50
_RECENT = 6


class Card(NamedTuple):
    request: Request
    where: str
    choices: list[Choice]
    quorum: int
    votes: list[Vote]


async def _page(visit: PageRequest) -> web.Response:
    def read(db: Db) -> dict[str, object]:
        waiting = sorted(requests.pending(db), key=lambda request: request.created_at)
        return {
            "cards": [_card(db, visit, request) for request in waiting[:MAX_SHOWN]],
            "more": len(waiting[MAX_SHOWN:]),
            "recent": audit.search(db, event="decision", limit=_RECENT),
        }

    facts = await visit.gateway.store.scan(read)
    mode = visit.config.approvals.mode
    return await visit.show(
        "approvals", mode=mode, needs_names=NEEDS_NAMES, max_reason=MAX_REASON, **facts
    )


def _card(db: Db, visit: PageRequest, request: Request) -> Card:
    audience = visit.gateway.copies.audience(db, request)
    choices = [
        choice
        for choice in (Choice.ONCE, Choice.SESSION, Choice.ALWAYS)
        if request.question.offers(choice)
        and (approver := at_console(request, audience, choice, visit.session.counts_as))
        and (approver.is_owner or choice is not Choice.ALWAYS)
    ]
    votes = requests.votes(db, request.id)
    return Card(request, card_text.where(request), choices, audience.quorum, votes)


async def _answer(visit: PageRequest) -> web.Response:
    request_id, choice = visit.text("request"), visit.text("choice")
    if choice not in list(Choice):
        raise GatehouseError("Choose once, session, always or deny.")
    reason = visit.gateway.mask(visit.text("reason", MAX_REASON)) if choice == Choice.DENY else ""
    counts_as = visit.session.counts_as
    person = replace(OWNER, name=counts_as.key) if counts_as else OWNER

    def decide(db: Db) -> str:
        request = requests.get(db, request_id)
        if request is None:
            raise GatehouseError("That request is not known here.")
        answers = visit.gateway.answers
        return answers.decide(db, request, person, Choice(choice), reason, counts_as=counts_as)

    return visit.tell(await visit.gateway.store.write(decide))


ROUTES = {"GET approvals": _page, "POST answer": _answer}
