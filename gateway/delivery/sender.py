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
from core.database import Db
from core.pacing import pauses
from core.people import Chat
from core.replies import Block, Reply
from core.store import Store
from gateway.delivery import outbox
from gateway.delivery.outbox import Outgoing
from gateway.runtime.tasks import Tasks, retry_on_store_error

log = structlog.get_logger()
GIVE_UP_SECONDS = 7 * 86400
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
_MAX_WHISPERS = 100
_MOVED = Block("plain", "(The thread that this belongs to is gone.)")
_INCOMPLETE = Reply.plain("⚠ Part of my message could not be delivered. `gatehouse logs` says why.")
_EMPTIED = Reply.plain("…")


class Sender:
    def __init__(
        self, store: Store, tasks: Tasks, adapter_for: Callable[[Chat], Adapter | None]
    ) -> None:
        self._store, self._tasks, self._adapter_for = store, tasks, adapter_for
        self._lanes: dict[Chat, asyncio.Task[None]] = {}
        self._whispers = 0
        #: Each runs in the transaction that gives up on a message, with its id and the reason.
        self.on_failure: list[Callable[[Db, int, str], object]] = []
        store.watch(self.resume)

    def put(self, db: Db, chat: Chat, reply: Reply, tag: str | None = None) -> int:
        """From inside `Store.write`: queue a message, or revise the one that has this tag."""
        self._store.after_commit(lambda: self._wake(chat))
        return outbox.put(db, chat, reply, time.time(), tag)

    async def post(self, chat: Chat, reply: Reply, tag: str | None = None) -> None:
        await self._store.write(self.put, chat, reply, tag)

    def whisper(self, chat: Chat, reply: Reply) -> None:
        """Send without storing, trying a few times: for a secret, or when the store is down."""
        if self._whispers < _MAX_WHISPERS:
            self._whispers += 1
            self._tasks.spawn(self._whisper(chat, reply))

    def resume(self) -> None:
        """Pick up whatever an earlier run or another process has queued."""
        for chat in self._store.peek(outbox.waiting_chats):
            self._wake(chat)

    async def flushed(self, chat: Chat | None = None) -> None:
        while lanes := [task for key, task in self._lanes.items() if chat in (None, key)]:
            await asyncio.wait(lanes)

    def _wake(self, chat: Chat) -> None:
        if chat not in self._lanes and self._adapter_for(chat):
            self._lanes[chat] = self._tasks.spawn(self._serve(chat))

    async def _serve(self, chat: Chat) -> None:
        try:
            await retry_on_store_error(lambda: self._empty(chat))
        finally:
            del self._lanes[chat]

    async def _empty(self, chat: Chat) -> None:
        pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
        while (adapter := self._adapter_for(chat)) and (
            letter := self._store.peek(outbox.next_for, chat)
        ):
            try:
                await self._deliver(adapter, letter)
                pause = pauses(_FIRST_PAUSE, _LONGEST_PAUSE)
            except Held:
                return  # The next message for this chat, or the next start, takes it up.
            except RetryAfter as error:
                log.info("rate limited", chat=chat.key, seconds=error.seconds)
                await asyncio.sleep(error.seconds)
            except SendError as error:
                log.warning("a send will be retried", chat=chat.key, error=str(error))
                await asyncio.sleep(next(pause))

    async def _deliver(self, adapter: Adapter, letter: Outgoing) -> None:
        """Send it or give up on it. Raises the `SendError`s that are worth another try."""
        failure, began = "", time.time()
        try:
            if began - letter.queued_at > GIVE_UP_SECONDS:
                raise Permanent("it could not be delivered for a week")
            await self._send_parts(adapter, letter)
        except (Permanent, BadMarkup, ThreadGone) as error:
            if isinstance(error, ThreadGone) and letter.chat.thread and not letter.thread_gone:
                letter.thread_gone, letter.shown = True, []
                return await self._store.write(outbox.note_progress, letter)
            failure = str(error) or type(error).__name__
            log.error("a message was not delivered", chat=letter.chat.key, error=failure)
        except SendError:
            raise
        except Exception:
            failure = "a fault in the adapter"
            log.exception("a message was not delivered", chat=letter.chat.key)
        # Held here until it is recorded, since reading the row again would send it again.
        await retry_on_store_error(lambda: self._store.write(self._close, letter, began, failure))
        return None

    async def _send_parts(self, adapter: Adapter, letter: Outgoing) -> None:
        chat, reply = letter.chat, letter.reply
        if letter.thread_gone:
            chat = Chat(chat.platform, chat.id)
            reply = msgspec.structs.replace(reply, blocks=(_MOVED, *reply.blocks))
        parts = adapter.split(reply)
        parts += [_EMPTIED] * (len(letter.shown) - len(parts))
        for index, part in enumerate(parts):
            digest = hashlib.blake2b(msgspec.msgpack.encode(part), digest_size=8).hexdigest()
            message_id, shown = letter.shown[index] if index < len(letter.shown) else ("", "")
            if shown == digest:
                continue
            key = f"{letter.id:x}-{index:x}-{digest[:8]}"
            message_id = await _show(adapter, chat, part, message_id, key)
            letter.shown[index : index + 1] = [(message_id, digest)]
            if index < len(parts) - 1:
                await retry_on_store_error(lambda: self._store.write(outbox.note_progress, letter))

    def _close(self, db: Db, letter: Outgoing, sent_at: float, failure: str) -> None:
        outbox.close(db, letter, sent_at, failure)
        for callback in self.on_failure if failure else ():
            callback(db, letter.id, failure)
        if failure and (letter.shown or letter.reply.file):  # The notice has neither, so it ends.
            self.put(db, letter.chat, _INCOMPLETE)

    async def _whisper(self, chat: Chat, reply: Reply) -> None:
        key = secrets.token_hex(8)
        try:
            for pause in (1, 5, 15, 0):
                try:
                    if adapter := self._adapter_for(chat):
                        for index, part in enumerate(adapter.split(reply)):
                            await _show(adapter, chat, part, "", f"{key}-{index}")
                    return
                except SendError as error:
                    log.warning("a notice was not delivered", chat=chat.key, error=str(error))
                    if isinstance(error, Permanent):
                        return
                    await asyncio.sleep(error.seconds if isinstance(error, RetryAfter) else pause)
        finally:
            self._whispers -= 1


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
