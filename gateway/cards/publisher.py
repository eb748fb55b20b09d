"""Sends a request's card to everyone who may answer it, and keeps every copy true."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from approvals.actions import Surface
from approvals.requests import sql as requests
from approvals.requests.broker import NobodyToAsk
from approvals.requests.request import Request, State
from core.database import Db
from core.people import Chat, Person
from core.replies import Block, Reply
from gateway.cards import card_text, sql
from gateway.cards.audience import Approver, Audience, audience_for
from gateway.cards.sql import SentCard
from gateway.delivery import outbox

if TYPE_CHECKING:
    from gateway.app import Gateway


class CardPublisher:
    """The broker's `Desk`."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        #: Until when someone is signed in to the console, and so can be asked without a card.
        self.watched_until = 0.0
        #: Each is called on the event loop once a request has opened or changed.
        self.on_change: list[Callable[[], object]] = []

    def audience(self, db: Db, request: Request) -> Audience:
        return audience_for(db, self._gateway.source.current, request.question, self._can_answer)

    def opened(self, db: Db, request: Request) -> None:
        audience, caller = self.audience(db, request), request.question.caller
        chat = caller.conversation.chat
        self._tell_watchers()
        own = audience.find(caller.person)
        if caller.surface is Surface.CHAT and (own is None or own.chat != chat):
            self._show(db, request, audience, chat, "", False)
        if len(audience.names) < audience.quorum and not self._console_suffices(audience):
            raise NobodyToAsk(
                f"It needs {audience.quorum} approver(s), and {len(audience.names)} can be reached."
                ' Name people in gateway.owners or approvals.approvers, such as "telegram:1001".'
            )
        for each in audience.approvers:
            self._show(db, request, audience, each.chat, each.person.key, each.is_owner)

    def changed(self, db: Db, request: Request) -> None:
        self._tell_watchers()
        if request.state is not State.PENDING:
            sql.close(db, request.id)
        audience = self.audience(db, request)
        for copy in sql.of_request(db, request.id):
            receipt = outbox.receipt(db, copy.message)
            going_ahead = request.state in (State.APPROVED, State.CLAIMED)
            if going_ahead and not self._gateway.platforms.limits(receipt.chat).notices:
                continue  # The turn's own reply follows.
            if receipt.message_ids or not receipt.failure:
                self._show(db, request, audience, receipt.chat, copy.person, copy.may_always)

    async def follow(self) -> None:
        """Whoever has become an approver is sent the cards that are already open."""
        store = self._gateway.store
        for request_id in await store.scan(self._lacking_copies):
            await store.write(self._catch_up, request_id)

    def remind(self, db: Db, request: Request, now: float) -> None:
        left = math.ceil(request.deadline - now)
        span = f"{left} s" if left < 120 else f"{round(left / 60)} minutes"
        reply = Reply(
            (
                Block("plain", f"⏳ Request {request.short_id} expires in {span}:"),
                Block("code", card_text.excerpt(request, self._gateway.source.current)),
            )
        )
        answered = {vote.account for vote in requests.votes(db, request.id)}
        for copy in sql.of_request(db, request.id):
            receipt = outbox.receipt(db, copy.message)
            if copy.person and copy.person not in answered and receipt.delivered:
                self._gateway.courier.put(db, receipt.chat, reply, copy.reminder_tag)

    def reached_someone(self, db: Db, request: Request) -> bool:
        copies = [copy for copy in sql.of_request(db, request.id) if copy.person]
        return not copies or any(outbox.receipt(db, copy.message).delivered for copy in copies)

    def on_failure(self, db: Db, message: int, reason: str) -> None:
        """Deny at once when too few cards can still arrive."""
        copy = sql.of_message(db, message)
        request = requests.get(db, copy.request) if copy and copy.person else None
        if request is None or request.state is not State.PENDING:
            return
        receipts = [
            outbox.receipt(db, c.message) for c in sql.of_request(db, request.id) if c.person
        ]
        hopeful = sum(receipt.delivered or not receipt.failure for receipt in receipts)
        audience = self.audience(db, request)
        if hopeful < audience.quorum and not self._console_suffices(audience):
            why = f"The card could not be sent: {reason}"
            self._gateway.broker.end(db, request, State.UNDELIVERABLE, time.time(), reason=why)

    def show_again(self, db: Db, person: Person) -> None:
        """For a screen that keeps nothing across a restart."""
        for copy in sql.open_for(db, person.key):
            if request := requests.get(db, copy.request):
                outbox.forget_shown(db, copy.message)
                self.changed(db, request)

    def prefix(self, chat: Chat) -> str:
        adapter = self._gateway.platforms.adapter_for(chat)
        return adapter.limits.command_prefix if adapter else "/"

    def _lacking_copies(self, db: Db) -> list[str]:
        pending = requests.pending(db)
        return [each.id for each in pending if _unasked(db, each, self.audience(db, each))]

    def _catch_up(self, db: Db, request_id: str) -> None:
        request = requests.get(db, request_id)
        if request and request.state is State.PENDING and not request.overdue(time.time()):
            self.changed(db, request)  # The requester's notice names the approvers.
            audience = self.audience(db, request)
            for each in _unasked(db, request, audience):
                self._show(db, request, audience, each.chat, each.person.key, each.is_owner)

    def _console_suffices(self, audience: Audience) -> bool:
        """The console adds nobody to a quorum: see `answers.at_console`."""
        return audience.quorum == 1 and time.time() < self.watched_until

    def _tell_watchers(self) -> None:
        for callback in self.on_change:
            self._gateway.store.after_commit(callback)

    def _can_answer(self, chat: Chat) -> bool:
        return self._gateway.platforms.limits(chat).answers_approvals

    def _show(
        self,
        db: Db,
        request: Request,
        audience: Audience,
        chat: Chat,
        person: str,
        may_always: bool,
    ) -> None:
        config = self._gateway.source.current
        if person:
            votes, prefix = requests.votes(db, request.id), self.prefix(chat)
            reply = card_text.card(
                request,
                config,
                may_always=may_always,
                prefix=prefix,
                quorum=audience.quorum,
                votes=votes,
            )
        else:
            reply = card_text.notice(
                request, config, audience.names or ["an owner"], audience.quorum
            )
        tag = f"card/{request.id}/{person}"
        is_new = not outbox.has(db, tag)
        message = self._gateway.courier.put(db, chat, reply, tag)
        if is_new:
            sql.add(db, SentCard(message, request.id, person, may_always))
            self._gateway.store.after_commit(self._gateway.conversations.wake)


def _unasked(db: Db, request: Request, audience: Audience) -> list[Approver]:
    asked = {copy.person for copy in sql.of_request(db, request.id)}
    return [each for each in audience.approvers if each.person.key not in asked]
