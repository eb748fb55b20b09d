"""Delivers the outbox: in order within a chat, and without one chat holding up another."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable, Iterator

import msgspec
import structlog

from adapters.base import (
    Adapter,
    BadMarkup,
    Held,
    Permanent,
    RetryAfter,
    SendError,
    ThreadGone,
)
from core.config.source import ConfigSource
from core.database import Db
from core.events import Press
from core.pacing import pauses
from core.people import Chat
from core.replies import Block, Reply
from core.store import Store
from gateway.delivery import outbox
from gateway.delivery.outbox import Outbox, Outgoing
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.tasks import Tasks, consume, retry_on_store_error

log = structlog.get_logger()
GIVE_UP_SECONDS = 7 * 86400
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
_MAX_UNSTORED = 100
_MOVED = Block("plain", "(The thread that this belongs to is gone.)")
_INCOMPLETE = Reply.plain("⚠ Part of my message could not be delivered. `gatehouse logs` says why.")
_EMPTIED = Reply.plain("…")


class Sender:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        tasks: Tasks,
        adapters: AdapterRegistry,
        outbox: Outbox,
        on_failure: Callable[[Db, int, str], object],
    ) -> None:
        """`on_failure` runs in the transaction that gives up on a message, with its id and why."""
        self._store, self._source, self._tasks = store, source, tasks
        self._adapters, self._outbox, self._on_failure = adapters, outbox, on_failure
        self._sending: dict[Chat, asyncio.Task[None]] = {}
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
        if chat not in self._sending and self._adapters.adapter_for(chat):
            self._sending[chat] = self._tasks.spawn(self._send_all(chat))

    async def _send_all(self, chat: Chat) -> None:
        try:
            await retry_on_store_error(lambda: self._empty(chat))
        finally:
            del self._sending[chat]

    async def _empty(self, chat: Chat) -> None:
        pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
        while (adapter := self._adapters.adapter_for(chat)) and (
            outgoing := self._store.peek(outbox.next_for, chat)
        ):
            try:
                await self._deliver(adapter, outgoing)
                pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
            except Held:
                return  # The next message for this chat, or the next start, takes it up.
            except RetryAfter as error:
                log.info("rate limited", chat=chat.key, seconds=error.seconds)
                await asyncio.sleep(error.seconds)
            except SendError as error:
                log.warning("a send will be retried", chat=chat.key, error=str(error))
                await asyncio.sleep(next(pause))

    async def _deliver(self, adapter: Adapter, outgoing: Outgoing) -> None:
        """Send it or give up on it. Raises the `SendError`s that are worth another try."""
        failure, began = "", time.time()
        try:
            if began - outgoing.queued_at > GIVE_UP_SECONDS:
                raise Permanent("it could not be delivered for a week")
            await self._send_parts(adapter, outgoing)
        except (Permanent, BadMarkup, ThreadGone) as error:
            if isinstance(error, ThreadGone) and outgoing.chat.thread and not outgoing.thread_gone:
                outgoing.thread_gone, outgoing.shown = True, []
                return await self._store.write(outbox.note_progress, outgoing)
            failure = str(error) or type(error).__name__
            log.error("a message was not delivered", chat=outgoing.chat.key, error=failure)
        except SendError:
            raise
        except Exception:
            failure = "a fault in the adapter"
            log.exception("a message was not delivered", chat=outgoing.chat.key)
        # Held here until it is recorded, since reading the row again would send it again.
        await retry_on_store_error(lambda: self._store.write(self._close, outgoing, began, failure))
        return None

    async def _send_parts(self, adapter: Adapter, outgoing: Outgoing) -> None:
        chat, reply = outgoing.chat, outgoing.reply
        if outgoing.thread_gone:
            chat = Chat(chat.platform, chat.id)
            reply = msgspec.structs.replace(reply, blocks=(_MOVED, *reply.blocks))
        parts = adapter.split(reply)
        parts += [_EMPTIED] * (len(outgoing.shown) - len(parts))
        for index, part in enumerate(parts):
            digest = hashlib.blake2b(msgspec.msgpack.encode(part), digest_size=8).hexdigest()
            message_id, shown = outgoing.shown[index] if index < len(outgoing.shown) else ("", "")
            if shown == digest:
                continue
            key = f"{outgoing.id:x}-{index:x}-{digest[:8]}"
            message_id = await _show(adapter, chat, part, message_id, key)
            outgoing.shown[index : index + 1] = [(message_id, digest)]
            if index < len(parts) - 1:
                await retry_on_store_error(
                    lambda: self._store.write(outbox.note_progress, outgoing)
                )

    def _close(self, db: Db, outgoing: Outgoing, sent_at: float, failure: str) -> None:
        outbox.close(db, outgoing, sent_at, failure)
        if failure:
            self._on_failure(db, outgoing.id, failure)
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
                            await _show(adapter, chat, part, "", f"{key}-{index}")
                    return
                except SendError as error:
                    log.warning("a notice was not delivered", chat=chat.key, error=str(error))
                    if isinstance(error, Permanent):
                        return
                    await asyncio.sleep(error.seconds if isinstance(error, RetryAfter) else pause)
        finally:
            self._unstored -= 1


async def _show(adapter: Adapter, chat: Chat, part: Reply, message_id: str, key: str) -> str:
    """Make one message say `part`, ever more plainly if the platform refuses it."""
    refusal = BadMarkup()
    for form in _plainer(part):
        try:
            if message_id and adapter.limits.edit_seconds is not None:
                try:
                    await adapter.edit(chat, message_id, form)
                    return message_id
                except Permanent as error:
                    log.info("an edit failed, so it is sent anew", chat=chat.key, error=str(error))
            return await adapter.send(chat, form, key)
        except BadMarkup as error:
            refusal = error
    raise refusal


def _plainer(part: Reply) -> Iterator[Reply]:
    yield part
    blocks = tuple(Block("plain", block.text) for block in part.blocks)
    yield Reply(blocks, part.buttons, part.file)
    if part.buttons:
        yield Reply(blocks, (), part.file)
