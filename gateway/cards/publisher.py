"""Sends a request's card to everyone who may answer it, and keeps each one true."""

import math
import time

from approvals.actions import Surface
from approvals.requests import sql as requests
from approvals.requests.broker import NobodyToAsk
from approvals.requests.request import Question, Request, State
from core.config.source import ConfigSource
from core.database import Db
from core.people import Chat, Person
from core.replies import Block, Reply
from core.store import Store
from core.wakeup import Broadcast
from gateway.cards import card_text, sql
from gateway.cards.audience import Approver, Audience, audience_for
from gateway.cards.sql import SentCard
from gateway.delivery import outbox
from gateway.delivery.outbox import Lane, Outbox
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.tasks import for_each


class CardPublisher:
    """The broker's `Publisher`."""

    def __init__(
        self, store: Store, source: ConfigSource, adapters: AdapterRegistry, outbox: Outbox
    ) -> None:
        self._store, self._source, self._adapters = store, source, adapters
        self._outbox = outbox
        #: Until when someone is signed in to the console, and so can be asked without a card.
        self.watched_until = 0.0
        #: Rung once a request has opened or changed.
        self.news = Broadcast()

    def audience(self, db: Db, request: Request) -> Audience:
        return self.audience_of(db, request.question)

    def audience_of(self, db: Db, question: Question) -> Audience:
        return audience_for(db, self._source.current, question, self._can_answer)

    def opened(self, db: Db, request: Request) -> None:
        audience, caller = self.audience(db, request), request.question.caller
        chat = caller.conversation.chat
        self._store.after_commit(self.news.ring)
        own = audience.find(caller.person)
        if caller.surface is Surface.CHAT and (own is None or own.chat != chat):
            self._show(db, request, audience, chat, "", False)
        if len(audience.names) < audience.quorum and not self.console_suffices(audience):
            raise NobodyToAsk(
                f"It needs {audience.quorum} approver(s), and {len(audience.names)} can be reached."
                ' Name people in gateway.owners or approvals.approvers, such as "telegram:1001".'
            )
        for each in audience.approvers:
            self._show(db, request, audience, each.chat, each.person.key, each.is_owner)

    def changed(self, db: Db, request: Request) -> None:
        self._store.after_commit(self.news.ring)
        if request.state is not State.PENDING:
            sql.close(db, request.id)
        audience = self.audience(db, request)
        for card in sql.of_request(db, request.id):
            receipt = outbox.receipt(db, card.message)
            going_ahead = request.state in (State.APPROVED, State.CLAIMED)
            if going_ahead and not self._adapters.limits(receipt.chat).notices:
                continue  # The turn's own reply follows.
            if receipt.message_ids or not receipt.failure:
                self._show(db, request, audience, receipt.chat, card.person, card.may_always)

    async def follow(self) -> None:
        """Whoever has become an approver is sent the cards that are already open."""
        lacking = await self._store.scan(self._lacking_cards)
        await for_each(lacking, lambda request_id: self._store.write(self._catch_up, request_id))

    def remind(self, db: Db, request: Request, now: float) -> None:
        left = math.ceil(request.deadline - now)
        span = f"{left} s" if left < 120 else f"{round(left / 60)} minutes"
        reply = Reply(
            (
                Block("plain", f"⏳ Request {request.short_id} expires in {span}:"),
                Block("code", card_text.excerpt(request, self._source.current)),
            )
        )
        answered = {vote.account for vote in requests.votes(db, request.id)}
        for card in sql.of_request(db, request.id):
            receipt = outbox.receipt(db, card.message)
            if card.person and card.person not in answered and receipt.delivered:
                self._outbox.put(db, receipt.chat, reply, card.reminder_tag, lane=Lane.NOTICE)

    def reached_someone(self, db: Db, request: Request) -> bool:
        cards = [card for card in sql.of_request(db, request.id) if card.person]
        return not cards or any(outbox.receipt(db, card.message).delivered for card in cards)

    def show_again(self, db: Db, person: Person) -> None:
        """For a screen that keeps nothing across a restart."""
        for card in sql.open_for(db, person.key):
            if request := requests.get(db, card.request):
                outbox.forget_shown(db, card.message)
                self.changed(db, request)

    def _lacking_cards(self, db: Db) -> list[str]:
        pending = requests.pending(db)
        return [each.id for each in pending if _unasked(db, each, self.audience(db, each))]

    def _catch_up(self, db: Db, request_id: str) -> None:
        request = requests.get(db, request_id)
        if request and request.state is State.PENDING and not request.overdue(time.time()):
            self.changed(db, request)  # The requester's notice names the approvers.
            audience = self.audience(db, request)
            for each in _unasked(db, request, audience):
                self._show(db, request, audience, each.chat, each.person.key, each.is_owner)

    def console_suffices(self, audience: Audience) -> bool:
        """The console adds nobody to a quorum: see `answers.at_console`."""
        return audience.quorum == 1 and time.time() < self.watched_until

    def _can_answer(self, chat: Chat) -> bool:
        return self._adapters.limits(chat).answers_approvals

    def _show(
        self,
        db: Db,
        request: Request,
        audience: Audience,
        chat: Chat,
        person: str,
        may_always: bool,
    ) -> None:
        config = self._source.current
        details: tuple[Block, ...] = ()
        if person:
            facts = card_text.facts_for(request, person)
            if request.state is State.PENDING:
                details = card_text.details(request, config, facts, may_always=may_always)
            votes, prefix = requests.votes(db, request.id), self._adapters.prefix(chat)
            reply = card_text.card(
                request,
                config,
                may_always=may_always,
                prefix=prefix,
                quorum=audience.quorum,
                votes=votes,
                facts=facts,
                has_details=bool(details),
            )
            if self._adapters.limits(chat).prompts:
                reply, details = Reply((*reply.blocks, *details), reply.buttons), ()
        else:
            reply = card_text.notice(
                request, config, audience.names or ["an owner"], audience.quorum
            )
        tag = f"card/{request.id}/{person}"
        is_new = not outbox.has(db, tag)
        message = self._outbox.put(db, chat, reply, tag, lane=Lane.CARD)
        if is_new:
            sent = SentCard(message, request.id, person, may_always)
            sql.add(db, sent)
            if details:  # A message of its own, so that its failure cannot cost the card.
                self._outbox.put(db, chat, Reply(details), sent.details_tag, lane=Lane.NOTICE)


def _unasked(db: Db, request: Request, audience: Audience) -> list[Approver]:
    asked = {card.person for card in sql.of_request(db, request.id)}
    return [each for each in audience.approvers if each.person.key not in asked]
