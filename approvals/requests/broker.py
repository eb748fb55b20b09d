"""Keeps requests on disk from the question to the claim. A waiting request costs one future."""

import asyncio
import secrets
import time
from collections.abc import Collection
from dataclasses import replace
from typing import Protocol

from approvals.actions import Kind
from approvals.requests import audit, sql
from approvals.requests.request import Choice, Question, Request, State, Vote, may_move
from approvals.standing import grants, saved
from core.config.source import ConfigSource
from core.database import Db
from core.store import Store
from core.visible import cut
from core.wakeup import Wakeup

MAX_REASON = 500
#: How long a request waits for its first card to arrive, if `approvals.timeout` is shorter.
DELIVERY_SECONDS = 120
_LATE_SECONDS = 3  # A card that took longer to arrive has its deadline corrected.
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_LONGEST_REMINDER_SECONDS = 300
_LONGEST_SLEEP_SECONDS = 1  # So that a jump of the clock is noticed.


class NobodyToAsk(Exception):
    """Its text says how to name someone."""


class Publisher(Protocol):
    """Shows requests to people. Each method runs in the transaction that moves the request."""

    def opened(self, db: Db, request: Request) -> None:
        """Send the cards. Raises `NobodyToAsk`."""

    def changed(self, db: Db, request: Request) -> None: ...

    def remind(self, db: Db, request: Request, now: float) -> None: ...

    def reached_someone(self, db: Db, request: Request) -> bool: ...


class Broker:
    """Methods that take a connection run inside `Store.write`."""

    def __init__(self, store: Store, source: ConfigSource, publisher: Publisher) -> None:
        self._store, self._source, self._publisher = store, source, publisher
        self._waiters: dict[str, asyncio.Event] = {}
        self._wakeup = Wakeup()
        store.watch(self._wake_all)

    async def ask(self, call: str, question: Question) -> Request:
        """Open the request for this call, or find it after a restart, and wait until it ends."""
        request = await self._store.write(self.open, call, question, time.time())
        changed = self._waiters.setdefault(request.id, asyncio.Event())
        try:
            while (request := self._store.peek(_reread, request)).state is State.PENDING:
                await changed.wait()
                changed.clear()
        finally:
            self._waiters.pop(request.id, None)
        return request

    async def keep_time(self) -> None:
        """Send reminders and end overdue requests, until cancelled."""
        while True:
            due, now = self._store.peek(sql.next_due), time.time()
            if due is None:
                await self._wakeup.sleep(None)
            elif due <= now or self._store.peek(sql.from_the_future, now):
                await self._store.write(self.tick, now)
            else:
                await self._wakeup.sleep(min(due - now, _LONGEST_SLEEP_SECONDS))

    def open(self, db: Db, call: str, question: Question, now: float) -> Request:
        if existing := sql.for_call(db, call):
            return existing
        window = self._source.current.approvals.timeout
        request_id = "".join(secrets.choice(_ID_LETTERS) for _ in range(20))
        request = Request(request_id, call, question, State.PENDING, now, now + window)
        sql.insert(db, request, request.deadline - _reminder_lead(window))
        self._record(db, request, "asked", now, event="request", why="; ".join(question.reasons))
        self._store.after_commit(self._wakeup.ring)
        try:
            self._publisher.opened(db, request)
        except NobodyToAsk as error:
            return self.end(db, request, State.UNDELIVERABLE, now, reason=str(error))
        return request

    def start_clock(self, db: Db, request: Request, now: float) -> None:
        """A card has arrived, and the time to answer runs from now."""
        if now >= max(request.deadline, request.created_at + DELIVERY_SECONDS):
            self.end(db, request, State.EXPIRED, now)
            return
        window = self._source.current.approvals.timeout
        request = replace(request, deadline=now + window)
        sql.set_deadline(db, request, request.deadline - _reminder_lead(window))
        self._store.after_commit(self._wakeup.ring)
        if now - request.created_at > _LATE_SECONDS:
            self._publisher.changed(db, request)

    def vote(
        self,
        db: Db,
        request: Request,
        vote: Vote,
        now: float,
        *,
        quorum: int,
        approvers: Collection[str],
        reason: str = "",
    ) -> Request:
        """Count an answer. One no ends it; a yes needs `quorum` of the present `approvers`."""
        request = self.current(db, request, now)
        if request.state is not State.PENDING:
            return request
        if vote.choice is Choice.DENY:
            return self.end(db, request, State.DENIED, now, by=vote.label, reason=reason)
        sql.add_vote(db, request.id, vote)
        votes = [each for each in sql.votes(db, request.id) if each.approver in approvers]
        if len(votes) < quorum:
            self._record(db, request, vote.choice, now, event="vote", by=vote.label)
            self._publisher.changed(db, request)
            return request
        choice = min((each.choice for each in votes), key=list(Choice).index)
        by = " and ".join(each.label for each in votes)
        request = self.end(db, replace(request, choice=choice), State.APPROVED, now, by=by)
        action, giver = request.question.action, vote.account
        if choice is Choice.SESSION:
            grants.grant_session(
                db, action, request.question.caller, by=giver, now=now, approvers=quorum
            )
        elif choice is Choice.ALWAYS and action.kind is Kind.CONNECT:
            saved.record_hosts(db, action.findings, by=giver, now=now, approvers=quorum)
        elif choice is Choice.ALWAYS and action.kind is not Kind.CONFIRM:
            entry = grants.always_entry(action, quorum)
            sql.set_entry(db, request.id, saved.record(db, entry, by=giver, now=now))
        return request

    def claim(self, db: Db, request: Request, now: float) -> Request:
        """Spend an approval. The result is CLAIMED only for the one caller who may act on it."""
        request = self.current(db, request, now)
        if not may_move(request.state, State.CLAIMED) or not sql.claim(db, request.call, now):
            # Never hand CLAIMED to a second caller.
            return replace(request, state=State.CANCELLED) if _spent(request) else request
        claimed = replace(request, state=State.CLAIMED)
        sql.update(db, claimed, State.APPROVED)
        self._record(db, claimed, "claimed", now, event="run")
        return claimed

    def narrow(self, db: Db, request: Request, reason: str) -> None:
        """Make an approval's card say that it counts only once."""
        once = replace(request, choice=Choice.ONCE, reason=reason)
        if sql.update(db, once, State.APPROVED):
            self._publisher.changed(db, once)

    def cancel(self, db: Db, request: Request, reason: str, now: float) -> Request:
        return self.end(db, _reread(db, request), State.CANCELLED, now, reason=reason)

    def cancel_in(self, db: Db, conversation: str, reason: str, now: float) -> None:
        for request in sql.open_in(db, conversation):
            self.cancel(db, request, reason, now)

    def tick(self, db: Db, now: float) -> None:
        for request in sql.due(db, now):
            current = self.current(db, request, now)
            if current.state is State.PENDING and current.deadline == request.deadline:
                sql.mark_reminded(db, request.id)
                self._publisher.remind(db, request, now)

    def current(self, db: Db, request: Request, now: float) -> Request:
        """The request as stored, ended first if its time is up."""
        request = _reread(db, request)
        if not request.overdue(now):
            return request
        if request.state is not State.PENDING or self._publisher.reached_someone(db, request):
            return self.end(db, request, State.EXPIRED, now)
        waiting = replace(request, deadline=request.created_at + DELIVERY_SECONDS)
        if waiting.overdue(now):
            return self.end(db, request, State.UNDELIVERABLE, now, reason="No card arrived.")
        sql.set_deadline(db, waiting, waiting.deadline)
        return waiting

    def end(
        self, db: Db, request: Request, state: State, now: float, *, by: str = "", reason: str = ""
    ) -> Request:
        """Make a move, with its audit row and its cards, if it is still legal."""
        moved = replace(
            request, state=state, decided_at=now, decided_by=by, reason=cut(reason, MAX_REASON)
        )
        if not may_move(request.state, state) or not sql.update(db, moved, request.state):
            return _reread(db, request)
        votes = sql.votes(db, moved.id) if state is State.APPROVED else ()
        approvers = " ".join(each.account for each in votes if each.label in by)
        answer = {"by": by, "approvers": approvers, "choice": moved.choice or ""}
        self._record(db, moved, state, now, why=moved.reason, **answer)
        self._publisher.changed(db, moved)
        self._store.after_commit(lambda: self._wake(request.id))
        return moved

    def _record(
        self,
        db: Db,
        request: Request,
        outcome: str,
        now: float,
        *,
        event: str = "decision",
        **details: str,
    ) -> None:
        caller, action = request.question.caller, request.question.action
        facts = {"request": request.id, "backend": request.question.backend, **details}
        audit.record(db, self._source.current, caller, action, outcome, now, event=event, **facts)

    def _wake(self, request_id: str) -> None:
        if waiter := self._waiters.get(request_id):
            waiter.set()

    def _wake_all(self) -> None:
        self._wakeup.ring()
        for waiter in self._waiters.values():
            waiter.set()


def _reminder_lead(window: float) -> float:
    return min(window / 5, _LONGEST_REMINDER_SECONDS)


def _reread(db: Db, request: Request) -> Request:
    return sql.get(db, request.id) or replace(request, state=State.CANCELLED)


def _spent(request: Request) -> bool:
    return request.state in (State.APPROVED, State.CLAIMED)
