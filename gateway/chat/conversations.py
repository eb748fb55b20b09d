"""Conversations run side by side. Within one, turns keep their order and answers overtake them."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import structlog

from agent import history
from approvals.actions import Caller
from approvals.requests import sql as requests
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.events import Event, Message
from core.people import Conversation
from core.redaction import mask_known
from core.replies import Reply
from gateway.chat.slash.parsing import parse_command
from gateway.delivery import inbox, outbox
from gateway.delivery.inbox import Item
from gateway.runtime.tasks import cancel, retry_on_store_error

if TYPE_CHECKING:
    from gateway.app import Gateway

log = structlog.get_logger()
MAX_QUEUED = 50
#: Beyond this many busy conversations, only owners may start another.
MAX_CONVERSATIONS = 10_000
#: A message that was in hand at more than this many crashes in a row is set aside.
MAX_CRASHES = 3
Handler = Callable[[Item[Any]], Awaitable[None]]


@dataclass
class _Queue:
    items: deque[Item[Any]] = field(default_factory=deque)  # The first is being handled.
    task: asyncio.Task[None] | None = None


@dataclass
class ConversationQueue:
    arrivals: _Queue = field(default_factory=_Queue)  # Sorted at once; never waits for long.
    turns: _Queue = field(default_factory=_Queue)
    caller: Caller | None = None  # As the running turn began.
    waiting: bool = False  # On a person.


class Conversations:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self.lanes: dict[Conversation, ConversationQueue] = {}
        self._changed = asyncio.Event()
        self._draining = False

    async def recover(self) -> None:
        """Carry on with whatever this process's platforms had acknowledged before a restart."""
        gateway = self._gateway
        for item in await gateway.store.write(self._count_crash):
            if item.crashes >= MAX_CRASHES:
                text = (
                    "The gateway kept going down while handling your message, so I have set it "
                    "aside. Nothing was run twice. Send it again if you still want it."
                )
                await gateway.store.write(self._abandon, item, text)
            else:
                self.dispatch(item)

    def adopt(self) -> None:
        """Take up what a platform left unfinished, now that it has been switched on."""
        for item in self._gateway.store.peek(self._unattended):
            self.dispatch(item)

    def dispatch(self, item: Item[Event]) -> None:
        conversation = item.event.conversation
        if self._gateway.platforms.adapter_for(conversation.chat):
            lane = self.lanes.setdefault(conversation, ConversationQueue())
            self._push(conversation, lane.arrivals, item, self._gateway.router.route)

    def queue_turn(self, item: Item[Message]) -> None:
        conversation = item.event.conversation
        self._push(
            conversation, self.lanes[conversation].turns, item, self._gateway.router.take_turn
        )

    def turns_ahead(self, conversation: Conversation) -> int:
        lane = self.lanes.get(conversation)
        if lane is None or not lane.turns.items:
            return 0
        # The first may have committed its reply, and only not yet left the queue.
        done = not self._gateway.store.peek(inbox.is_open, lane.turns.items[0])
        return len(lane.turns.items) - done

    def set_waiting(self, conversation: Conversation, waiting: bool) -> None:
        if lane := self.lanes.get(conversation):
            lane.waiting = waiting
            self._changed.set()

    async def stop(self, conversation: Conversation, reason: str) -> int:
        """End the running turn, its cards and its processes. Returns how many turns went."""
        lane, items = self.lanes.get(conversation), []
        if lane:
            stopped, lane.turns, lane.waiting = lane.turns, _Queue(), False
            items = list(stopped.items)
            await cancel(*filter(None, [stopped.task]))

        def drop(db: Db) -> int:
            self._gateway.broker.cancel_in(db, conversation.key, reason, time.time())
            for item in items[:1]:
                self._note_unanswered(db, item)
                self.end_progress(db, item, "Stopped.")
            return sum(inbox.finish(db, item) for item in items)

        dropped = await retry_on_store_error(lambda: self._gateway.store.write(drop))
        await self._gateway.processes.stop_all(conversation.key)
        return dropped

    async def settled(self, conversation: Conversation) -> None:
        """Return once it is idle, or waiting for an answer that its own user can give."""
        while (lane := self.lanes.get(conversation)) and (
            lane.arrivals.items or not self._gateway.router.awaits_user(lane)
        ):
            await self._change()

    async def drain(self) -> None:
        """Start no new turn, and wait for those that are not waiting on a person."""
        self._draining = True
        while any(
            lane.arrivals.task or (lane.turns.task and not lane.waiting)
            for lane in self.lanes.values()
        ):
            await self._change()

    def note_clean_stop(self, db: Db) -> None:
        for item in self._own_unfinished(db):
            inbox.set_crashes(db, item, -1)  # The next start counts one.

    def wake(self) -> None:
        self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _push(
        self, conversation: Conversation, queue: _Queue, item: Item[Any], handler: Handler
    ) -> None:
        queue.items.append(item)
        if queue.task is None:
            work = self._work(conversation, self.lanes[conversation], queue, handler)
            queue.task = self._gateway.tasks.spawn(work)

    async def _work(
        self, conversation: Conversation, lane: ConversationQueue, queue: _Queue, handler: Handler
    ) -> None:
        try:
            while queue.items and not (self._draining and queue is lane.turns):
                await self._handle(queue.items[0], handler)
                queue.items.popleft()
        finally:
            queue.task = None
            idle = not lane.arrivals.items and not lane.turns.items
            if idle and self.lanes.get(conversation) is lane:
                del self.lanes[conversation]
            self._changed.set()

    async def _handle(self, item: Item[Event], handler: Handler) -> None:
        gateway = self._gateway

        def warn(error: StoreError) -> None:
            text = f"I can't record anything just now, so nothing will run until I can. {error}"
            gateway.courier.whisper(item.event.chat, Reply.plain(text))

        async def attempt() -> None:
            try:
                if gateway.store.peek(inbox.is_open, item):
                    await handler(item)
            except StoreError:
                raise
            except GatehouseError as error:
                await gateway.store.write(self._abandon, item, gateway.mask(str(error)))
            except Exception:
                log.exception("an event could not be handled", item=item.id)
                text = "Something went wrong inside the gateway. Its log has the details."
                await gateway.store.write(self._abandon, item, text)

        await retry_on_store_error(attempt, warn)

    def cancel_cards(self, db: Db, item: Item[Event]) -> None:
        for request in requests.open_in(db, item.event.conversation.key):
            if request.question.caller.turn == item.turn:
                self._gateway.broker.cancel(db, request, "Its turn has ended.", time.time())

    def end_progress(self, db: Db, item: Item[Event], text: str) -> None:
        """Replace the "Working since" line of a turn that was cut off, if it has one."""
        if outbox.has(db, tag := f"{item.turn}/progress"):
            self._gateway.courier.put(db, item.event.chat, Reply.plain(text), tag)

    def _abandon(self, db: Db, item: Item[Event], text: str) -> None:
        self.cancel_cards(db, item)
        self._note_unanswered(db, item)
        if inbox.finish(db, item):
            self.end_progress(db, item, "Stopped.")
            self._gateway.courier.put(db, item.event.chat, Reply.plain(text))

    def _note_unanswered(self, db: Db, item: Item[Event]) -> None:
        event, gateway = item.event, self._gateway
        if isinstance(event, Message) and event.text and inbox.is_open(db, item):
            name, _ = parse_command(event, gateway.slash.names) or ("", "")
            if name not in gateway.slash.names:
                text = mask_known(event.text, gateway.source.current)
                history.note_unanswered(db, event.conversation.key, item.turn, text, time.time())

    def _count_crash(self, db: Db) -> list[Item[Event]]:
        items, seen = self._own_unfinished(db), set()
        for item in items:
            key = item.event.conversation.key
            # Only a conversation's first was in hand, and one that waits on a card was idle.
            if key not in seen and not requests.open_in(db, key):
                inbox.set_crashes(db, item, item.crashes + 1)
            seen.add(key)
        return items

    def _unattended(self, db: Db) -> list[Item[Event]]:
        return [i for i in self._own_unfinished(db) if i.event.conversation not in self.lanes]

    def _own_unfinished(self, db: Db) -> list[Item[Event]]:
        serves = self._gateway.platforms.adapter_for
        return [item for item in inbox.unfinished(db) if serves(item.event.chat)]
