"""One message in hand: who sent it, in which role, and the way to answer it."""

import time
from dataclasses import dataclass
from typing import Any

from adapters.base import Limits
from approvals.actions import Caller, Surface
from core.config.source import ConfigSource
from core.database import Db
from core.events import Message
from core.replies import Reply
from core.store import Store
from gateway.access.authorization import _is_user_authorized
from gateway.chat.interruptions import Interruptions
from gateway.delivery import inbox
from gateway.delivery.inbox import Item
from gateway.delivery.outbox import Lane, Outbox
from gateway.delivery.registry import AdapterRegistry


@dataclass(frozen=True)
class Invocation:
    """Whoever handles it must `finish` or `reply`, or it is handled again."""

    item: Item[Message]
    caller: Caller
    limits: Limits  # Of its chat.
    is_stale: bool  # It was sent longer ago than `gateway.stale_after`.
    _store: Store
    _outbox: Outbox

    @property
    def message(self) -> Message:
        return self.item.event

    @property
    def can_consent(self) -> bool:
        return self.limits.answers_approvals

    def finish(self, db: Db, reply: Reply | str | None = None) -> None:
        """From inside `Store.write`: mark the message as handled, with this reply."""
        if inbox.finish(db, self.item) and reply:
            self.put(db, reply)

    async def reply(self, reply: Reply | str | None) -> None:
        """As `finish`, in a transaction of its own."""
        await self._store.write(self.finish, reply)

    def put(self, db: Db, reply: Reply | str, tag: str | None = None) -> None:
        """From inside `Store.write`: say something ahead of queued text, and leave it open."""
        reply = Reply.plain(reply) if isinstance(reply, str) else reply
        self._outbox.put(db, self.message.chat, reply, tag, lane=Lane.NOTICE)

    def say(self, db: Db, reply: Reply, tag: str | None = None, lane: Lane = Lane.TEXT) -> None:
        """As `put`, for what a turn says. It keeps its order, and `/stop` drops it."""
        reader = "" if reply.buttons else self.caller.person.key  # Undo outlasts a stop.
        self._outbox.put(db, self.message.chat, reply, tag, lane=lane, reader=reader)

    async def post(self, reply: Reply | str, tag: str | None = None) -> None:
        """As `put`, in a transaction of its own."""
        await self._store.write(self.put, reply, tag)


class Invocations:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        adapters: AdapterRegistry,
        outbox: Outbox,
        interruptions: Interruptions,
    ) -> None:
        self._store, self._source, self._adapters = store, source, adapters
        self._outbox, self._interruptions = outbox, interruptions

    async def authorize(self, item: Item[Any]) -> Caller | None:
        """Asked again here, since access may have ended while the event waited. None drops it."""
        event, config = item.event, self._source.current
        role = self._store.peek(_is_user_authorized, config, event.sender, event.chat).role
        if role is None:
            await self._store.write(self._interruptions.drop, item)
            return None
        return Caller(event.sender, role, event.conversation, Surface.CHAT, item.turn)

    def make(self, item: Item[Message], caller: Caller) -> Invocation:
        limits = self._adapters.limits(item.event.chat)
        stale = time.time() - item.event.sent_at > self._source.current.gateway.stale_after
        return Invocation(item, caller, limits, stale, self._store, self._outbox)
