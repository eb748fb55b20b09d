"""What it means for a request that one of its cards has arrived, or never will."""

import time

from approvals.requests import sql as requests
from approvals.requests.broker import Broker
from approvals.requests.request import State
from core.database import Db
from gateway.cards import sql
from gateway.cards.publisher import CardPublisher
from gateway.delivery import outbox


class Arrivals:
    def __init__(self, cards: CardPublisher, broker: Broker) -> None:
        self._cards, self._broker = cards, broker

    def note(self, db: Db, message: int, failure: str) -> None:
        """Runs in the transaction that records a message's first arrival, or its failure."""
        card = sql.of_message(db, message)
        request = requests.get(db, card.request) if card and card.person else None
        if request is None or request.state is not State.PENDING:
            return
        receipts = [
            outbox.receipt(db, c.message) for c in sql.of_request(db, request.id) if c.person
        ]
        audience = self._cards.audience(db, request)
        if not failure:
            if sum(receipt.delivered for receipt in receipts) <= audience.quorum:
                self._broker.start_clock(db, request, time.time())
            return
        hopeful = sum(receipt.delivered or not receipt.failure for receipt in receipts)
        if hopeful < audience.quorum and not self._cards.console_suffices(audience):
            why = f"The card could not be sent: {failure}"
            self._broker.end(db, request, State.UNDELIVERABLE, time.time(), reason=why)
