"""Delivers the outbox: each chat by itself, so that none holds up another."""

import asyncio
import secrets
from collections.abc import Callable

import structlog

from adapters.base import Permanent, RetryAfter, SendError
from core.config.source import ConfigSource
from core.database import Db
from core.events import Press
from core.people import Chat
from core.replies import Reply
from core.store import Store
from gateway.delivery import outbox, showing
from gateway.delivery.chat_queue import ChatQueue
from gateway.delivery.drafts import DraftBudget
from gateway.delivery.outbox import Outbox, Outgoing
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.tasks import Tasks, consume, retry_on_store_error

log = structlog.get_logger()
_MAX_UNSTORED = 100
_INCOMPLETE = Reply.plain("⚠ Part of my message could not be delivered. `gatehouse logs` says why.")


class Sender:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        adapters: AdapterRegistry,
        outbox: Outbox,
        on_end: Callable[[Db, int, str], object],
    ) -> None:
        """`on_end` is given a message's id as it first arrives, or its id and why it never will."""
        self._store, self._source, self._tasks = store, source, tasks
        self._adapters, self._outbox, self._on_end = adapters, outbox, on_end
        self._sending: dict[Chat, asyncio.Task[None]] = {}
        self._queues: dict[Chat, ChatQueue] = {}
        self._drafts = DraftBudget()
        self._unstored = 0

    async def serve(self) -> None:
        """Send what is put in the outbox, until cancelled."""
        await consume(self._outbox.news, self._wake)

    def toast(self, press: Press, text: str) -> None:
        """Tell the presser, without waiting. A failure loses nothing: the card says it too."""
        self._tasks.spawn(self._toast(press, text))

    def send_unstored(self, chat: Chat, reply: Reply) -> None:
        """Send without storing, trying a few times: for a secret, or when the store is down."""
        if self._unstored < _MAX_UNSTORED:
            self._unstored += 1
            self._tasks.spawn(self._send_unstored(chat, reply))

    async def resume(self) -> None:
        """Pick up whatever an earlier run or another process has queued."""
        for chat in self._store.peek(outbox.waiting_chats):
            self._wake(chat)

    async def flushed(self, chat: Chat | None = None) -> None:
        while True:
            await self._outbox.news.join()
            sending = [task for key, task in self._sending.items() if chat in (None, key)]
            if not sending:
                return
            await asyncio.wait(sending)

    def _wake(self, chat: Chat) -> None:
        if queue := self._queues.get(chat):
            queue.news.ring()
        elif self._adapters.adapter_for(chat):
            queue = ChatQueue(self._store, self._adapters, self._drafts, chat, self._close)
            self._queues[chat] = queue
            self._sending[chat] = self._tasks.spawn(self._send_all(chat, queue))

    async def _send_all(self, chat: Chat, queue: ChatQueue) -> None:
        try:
            await retry_on_store_error(queue.empty)
        finally:
            del self._sending[chat], self._queues[chat]

    def _close(self, db: Db, outgoing: Outgoing, sent_at: float, failure: str) -> None:
        if outbox.close(db, outgoing, sent_at, failure) or failure:
            self._on_end(db, outgoing.id, failure)
        # The notice has neither, so it ends.
        if failure and (outgoing.shown or outgoing.reply.file):
            self._outbox.put(db, outgoing.chat, _INCOMPLETE)

    async def _toast(self, press: Press, text: str) -> None:
        try:
            if adapter := self._adapters.adapter_for(press.chat):
                await adapter.answer(press, self._source.mask(text))
        except SendError as error:
            log.info("a press was not acknowledged", chat=press.chat.key, error=str(error))

    async def _send_unstored(self, chat: Chat, reply: Reply) -> None:
        key = secrets.token_hex(8)
        try:
            for pause in (1, 5, 15, 0):
                try:
                    if adapter := self._adapters.adapter_for(chat):
                        for index, part in enumerate(adapter.split(reply)):
                            with self._adapters.sending(chat):
                                await showing.show(adapter, chat, part, "", f"{key}-{index}")
                    return
                except SendError as error:
                    log.warning("a notice was not delivered", chat=chat.key, error=str(error))
                    if isinstance(error, Permanent):
                        return
                    await asyncio.sleep(error.seconds if isinstance(error, RetryAfter) else pause)
        finally:
            self._unstored -= 1
