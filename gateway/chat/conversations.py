"""Conversations run side by side. Within one, turns keep their order and answers overtake them."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import structlog

from approvals.actions import Caller
from core.errors import GatehouseError, StoreError
from core.events import Event, Message
from core.people import Conversation
from core.replies import Reply
from core.store import Store
from core.wakeup import Broadcast, Wakeup
from gateway.cards import sql as cards
from gateway.chat.interruptions import Interruptions
from gateway.chat.invocation import Invocation
from gateway.delivery import inbox
from gateway.delivery.inbox import Inbox, Item
from gateway.delivery.sender import Sender
from gateway.runtime.tasks import Tasks, cancel, retry_on_store_error
from sandbox.processes import Processes

log = structlog.get_logger()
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
    answering: bool = False  # Meanwhile, the model answers what they have said.
    #: The queued messages that an earlier turn may take, by their items' ids.
    offers: dict[int, Invocation] = field(default_factory=dict)
    new_offer: Broadcast = field(default_factory=Broadcast)


class Conversations:
    def __init__(
        self,
        store: Store,
        tasks: Tasks,
        inbox: Inbox,
        sender: Sender,
        interruptions: Interruptions,
        processes: Processes,
        card_news: Broadcast,
    ) -> None:
        self._store, self._tasks, self._inbox = store, tasks, inbox
        self._sender, self._interruptions, self._processes = sender, interruptions, processes
        self._card_news = card_news
        #: Only those that have work in hand.
        self.busy: dict[Conversation, ConversationQueue] = {}
        self._changed = Broadcast()
        self._draining = False

    def queue_arrival(self, item: Item[Event], route: Handler) -> None:
        queues = self.busy.setdefault(item.event.conversation, ConversationQueue())
        self._push(queues.arrivals, item, route)

    def queue_turn(
        self, item: Item[Message], take_turn: Handler, offer: Invocation | None = None
    ) -> None:
        """With an `offer`, a turn that is ahead of it may take it."""
        queues = self.busy[item.event.conversation]
        if offer and queues.turns.items:
            queues.offers[item.id] = offer
            queues.new_offer.ring()
        self._push(queues.turns, item, take_turn)

    def running(self, conversation: Conversation) -> Item[Message] | None:
        """What began the turn in hand."""
        queues = self.busy.get(conversation)
        return queues.turns.items[0] if queues and queues.turns.items else None

    async def offered(self, caller: Caller) -> list[Invocation]:
        """What this turn's requester has said since, as far as the inbox has committed it."""
        await self._inbox.arrivals.join()
        queues = self.busy[caller.conversation]
        if queues.arrivals.task:
            await asyncio.wait([queues.arrivals.task])
        # Words that were sent in another role must not be acted on with this turn's rights.
        return [each for each in queues.offers.values() if each.caller.role is caller.role]

    async def until_offered(self, caller: Caller) -> None:
        wakeup = Wakeup()
        with self.busy[caller.conversation].new_offer.waking(wakeup):
            while not await self.offered(caller):
                await wakeup.sleep(None)

    def remove(self, item: Item[Message]) -> None:
        """An earlier turn has taken it."""
        queues = self.busy.get(item.event.conversation)
        if queues and queues.offers.pop(item.id, None):
            queues.turns.items.remove(item)

    @contextmanager
    def answering(self, conversation: Conversation) -> Iterator[None]:
        queues = self.busy[conversation]
        queues.answering = True
        try:
            yield
        finally:
            queues.answering = False
            self._changed.ring()

    def callers(self) -> list[Caller]:
        """Who has a turn or a background command running, in the role that they began it with."""
        turns = [each.caller for each in self.busy.values() if each.caller and each.turns.items]
        return [*turns, *self._processes.callers()]

    def turns_ahead(self, conversation: Conversation) -> int:
        queues = self.busy.get(conversation)
        if queues is None or not queues.turns.items:
            return 0
        # The first may have committed its reply, and only not yet left the queue.
        done = not self._store.peek(inbox.is_open, queues.turns.items[0])
        return len(queues.turns.items) - done

    def set_waiting(self, conversation: Conversation, waiting: bool) -> None:
        if queues := self.busy.get(conversation):
            queues.waiting = waiting
            self._changed.ring()

    async def stop(self, conversation: Conversation, reason: str) -> int:
        """End the running turn, its processes and its cards. Returns how many turns went."""
        queues, items = self.busy.get(conversation), []
        if queues:
            stopped, queues.turns, queues.waiting = queues.turns, _Queue(), False
            items, queues.offers = list(stopped.items), {}
            await cancel(*filter(None, [stopped.task]))
        try:
            await self._processes.stop_all(conversation.key)  # First: it needs no database.
        finally:
            dropped = await retry_on_store_error(
                lambda: self._store.write(self._interruptions.stop, conversation, items, reason)
            )
        self._changed.ring()
        return dropped

    async def settled(self, conversation: Conversation) -> None:
        """Return once it is idle or waiting for its user's answer, with every reply sent."""
        await self.until(lambda: self._is_settled(conversation))
        await self._sender.flushed(conversation.chat)

    async def drain(self) -> None:
        """Start no new turn, and wait for those that are not waiting on a person."""
        self._draining = True
        await self.until(lambda: not any(map(_is_working, self.busy.values())))

    async def until(self, condition: Callable[[], bool]) -> None:
        """It is tested again whenever an event has been handled."""
        wakeup = Wakeup()
        with self._changed.waking(wakeup), self._card_news.waking(wakeup):
            while True:
                await self._inbox.arrivals.join()
                if condition():
                    return
                await wakeup.sleep(None)

    def _is_settled(self, conversation: Conversation) -> bool:
        queues = self.busy.get(conversation)
        if queues is None:
            return True
        if queues.arrivals.items or queues.answering or not (queues.waiting and queues.turns.items):
            return False
        return bool(self._store.peek(cards.open_for, queues.turns.items[0].event.sender.key))

    def _push(self, queue: _Queue, item: Item[Any], handler: Handler) -> None:
        queue.items.append(item)
        if queue.task is None:
            conversation = item.event.conversation
            work = self._work(conversation, self.busy[conversation], queue, handler)
            queue.task = self._tasks.spawn(work)

    async def _work(
        self, conversation: Conversation, queues: ConversationQueue, queue: _Queue, handler: Handler
    ) -> None:
        try:
            while queue.items and not (self._draining and queue is queues.turns):
                if queue is queues.turns:
                    queues.offers.pop(queue.items[0].id, None)
                await self._handle(queue.items[0], handler)
                queue.items.popleft()
                self._changed.ring()
        finally:
            queue.task = None
            idle = not queues.arrivals.items and not queues.turns.items
            if idle and self.busy.get(conversation) is queues:
                del self.busy[conversation]
            self._changed.ring()

    async def _handle(self, item: Item[Event], handler: Handler) -> None:
        def warn(error: StoreError) -> None:
            text = f"I can't record anything just now, so nothing will run until I can. {error}"
            self._sender.send_unstored(item.event.chat, Reply.plain(text))

        async def attempt() -> None:
            try:
                if self._store.peek(inbox.is_open, item):
                    await handler(item)
            except StoreError:
                raise
            except GatehouseError as error:
                await self._store.write(self._interruptions.abandon, item, str(error))
            except Exception:
                log.exception("an event could not be handled", item=item.id)
                text = "Something went wrong inside the gateway. Its log has the details."
                await self._store.write(self._interruptions.abandon, item, text)

        await retry_on_store_error(attempt, warn)


def _is_working(queues: ConversationQueue) -> bool:
    thinking = queues.turns.task and not queues.waiting
    return bool(queues.arrivals.task or thinking or queues.answering)
