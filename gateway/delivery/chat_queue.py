"""Empties one chat's outbox: the most urgent lane first, and each lane in order."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec
import structlog

from adapters.base import Adapter, BadMarkup, Held, Permanent, RetryAfter, SendError, ThreadGone
from core.database import Db
from core.errors import StoreError
from core.pacing import pauses
from core.people import Chat
from core.replies import Block, Reply
from core.store import Store
from core.wakeup import Wakeup
from gateway.delivery import outbox, showing
from gateway.delivery.drafts import DraftBudget
from gateway.delivery.outbox import Lane, Outgoing, Queued
from gateway.delivery.parts import Part, Parts
from gateway.delivery.registry import AdapterRegistry
from gateway.runtime.tasks import retry_on_store_error

log = structlog.get_logger()
GIVE_UP_SECONDS = 7 * 86400
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
_MOVED = Block("plain", "(The thread that this belongs to is gone.)")
_EMPTIED = Part.of(Reply.plain("…"))


@dataclass
class _Begun:
    """A revision that is partly sent, or is waiting for another try."""

    outgoing: Outgoing
    parts: Parts
    is_editing: bool = False  # Its last attempt was an edit.
    not_before: float = 0
    pauses: Iterator[float] = field(default_factory=lambda: pauses(_FIRST_PAUSE, _LONGEST_PAUSE))


class ChatQueue:
    def __init__(
        self,
        store: Store,
        adapters: AdapterRegistry,
        drafts: DraftBudget,
        chat: Chat,
        close: Callable[[Db, Outgoing, float, str], None],
    ) -> None:
        """`close` records that a message went at this time, or the failure that ends it."""
        self._store, self._adapters, self._drafts = store, adapters, drafts
        self._chat, self._close = chat, close
        self._begun: dict[int, _Begun] = {}
        #: Rung when something is put in this chat's outbox.
        self.news = Wakeup()

    async def empty(self) -> None:
        while adapter := self._adapters.adapter_for(self._chat):
            queued, due = self._choose(adapter)
            if queued is None and due == math.inf:
                return
            if queued is None:
                await self.news.sleep(due - time.monotonic())
            elif begun := self._begin(adapter, queued):
                try:
                    await self._deliver(adapter, begun)
                except Held:
                    return  # The next message for this chat, or the next start, takes it up.
                except RetryAfter as error:
                    log.info("rate limited", chat=self._chat.key, seconds=error.seconds)
                    await self._wait_out(adapter, begun, error.seconds)
                except SendError as error:
                    log.warning("a send will be retried", chat=self._chat.key, error=str(error))
                    begun.not_before = time.monotonic() + next(begun.pauses)

    def _choose(self, adapter: Adapter) -> tuple[Queued | None, float]:
        """What may go now or, if nothing may, when to look again."""
        now, due = time.monotonic(), math.inf
        for queued in self._store.peek(outbox.queued_for, self._chat, len(self._begun) + 1):
            begun = self._begun.get(queued.id)
            at = begun.not_before if begun else 0
            if queued.lane == Lane.DRAFT:
                at = max(at, self._drafts.free_at(adapter))
            if at <= now:
                return queued, now
            due = min(due, at)
            # An edit has its place in the chat already, but text may still grow new parts.
            if not (begun and begun.is_editing) or queued.lane == Lane.TEXT:
                break
        return None, due

    def _begin(self, adapter: Adapter, queued: Queued) -> _Begun | None:
        begun = self._begun.get(queued.id)
        if begun and begun.outgoing.revision == queued.revision:
            return begun
        if outgoing := self._store.peek(outbox.get, queued.id):
            reply = outgoing.reply
            size = len(reply.text) + (len(reply.file.content) if reply.file else 0)
            parts = Parts(_cut(adapter, outgoing), size)
            self._begun[queued.id] = _Begun(outgoing, parts)
            return self._begun[queued.id]
        return None

    async def _wait_out(self, adapter: Adapter, begun: _Begun, seconds: float) -> None:
        """Edits and uploads may have a limit of their own, so they alone are held back."""
        begun.not_before = time.monotonic() + seconds
        if begun.is_editing:
            self._drafts.hold(adapter, begun.not_before)
        elif not begun.outgoing.reply.file:
            await asyncio.sleep(seconds)
            # A chat's threads share its limit.
            while self._store.peek(outbox.card_waits_beside, self._chat):  # noqa: ASYNC110
                await asyncio.sleep(_FIRST_PAUSE)

    async def _deliver(self, adapter: Adapter, begun: _Begun) -> None:
        """Send it, give way or give up. Raises the `SendError`s that are worth another try."""
        outgoing, failure, began = begun.outgoing, "", time.time()
        try:
            if began - outgoing.queued_at > GIVE_UP_SECONDS:
                raise Permanent("it could not be delivered for a week")
            if not await self._send_parts(adapter, begun):
                return
        except (Permanent, BadMarkup, ThreadGone) as error:
            if isinstance(error, ThreadGone) and self._chat.thread and not outgoing.thread_gone:
                outgoing.thread_gone, outgoing.shown = True, []
                del self._begun[outgoing.id]
                await self._store.write(outbox.note_progress, outgoing)
                return
            failure = str(error) or type(error).__name__
            log.error("a message was not delivered", chat=self._chat.key, error=failure)
        except (SendError, StoreError):
            raise
        except Exception:
            failure = "a fault in the adapter"
            log.exception("a message was not delivered", chat=self._chat.key)
        # Held here until it is recorded, since reading the row again would send it again.
        await retry_on_store_error(lambda: self._store.write(self._close, outgoing, began, failure))
        del self._begun[outgoing.id]

    async def _send_parts(self, adapter: Adapter, begun: _Begun) -> bool:
        """False if it gave way to something more urgent, or was dropped."""
        outgoing, index = begun.outgoing, 0
        chat = Chat(self._chat.platform, self._chat.id) if outgoing.thread_gone else self._chat
        following = await _part(begun, 0)
        while part := following:
            following = await _part(begun, index + 1)
            message_id, shown = outgoing.shown[index] if index < len(outgoing.shown) else ("", "")
            if shown != part.digest:
                if index and not self._keeps_its_place(adapter, outgoing):
                    return False
                begun.is_editing = showing.is_edit(adapter, message_id)
                if begun.is_editing or outgoing.lane == Lane.DRAFT:
                    self._drafts.spend(adapter, time.monotonic())
                key = f"{outgoing.id:x}-{index:x}-{part.digest[:8]}"
                with self._adapters.sending(chat, upload=bool(part.reply.file)):
                    message_id = await showing.show(adapter, chat, part.reply, message_id, key)
                outgoing.shown[index : index + 1] = [(message_id, part.digest)]
                if following:
                    await retry_on_store_error(
                        lambda: self._store.write(outbox.note_progress, outgoing)
                    )
            index += 1
        return True

    def _keeps_its_place(self, adapter: Adapter, outgoing: Outgoing) -> bool:
        """A card is never interrupted, so that its buttons follow its command."""
        if outgoing.lane == Lane.CARD:
            return True
        first, _ = self._choose(adapter)
        return first is not None and first.id == outgoing.id


def _cut(adapter: Adapter, outgoing: Outgoing) -> Iterator[Reply]:
    reply = outgoing.reply
    if outgoing.thread_gone:
        reply = msgspec.structs.replace(reply, blocks=(_MOVED, *reply.blocks))
    yield from adapter.parts(reply)


async def _part(begun: _Begun, index: int) -> Part | None:
    """A revision that is shorter than the last one empties the messages that are left over."""
    part = await begun.parts.at(index)
    return part or (_EMPTIED if index < len(begun.outgoing.shown) else None)
