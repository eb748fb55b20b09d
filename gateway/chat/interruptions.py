"""What is recorded when an event is not handled to its end. It all runs inside `Store.write`."""

import time
from collections.abc import Sequence

from agent import changes, history
from agent.models.base import Entry
from agent.prefix import OCCASION
from approvals.requests import sql as requests
from approvals.requests.broker import Broker
from core.config.source import ConfigSource
from core.database import Db
from core.events import Event, Message
from core.people import Conversation
from core.redaction import mask_known
from core.replies import Reply
from gateway.chat import shares
from gateway.delivery import inbox, outbox
from gateway.delivery.inbox import Item
from gateway.delivery.outbox import Outbox


class Interruptions:
    def __init__(self, source: ConfigSource, broker: Broker, outbox: Outbox) -> None:
        self._source, self._broker, self._outbox = source, broker, outbox

    def stop(
        self, db: Db, conversation: Conversation, items: Sequence[Item[Event]], reason: str
    ) -> int:
        """The first item was running, and the others queued. Returns how many were still open."""
        self._broker.cancel_in(db, conversation.key, reason, time.time())
        for item in items[:1]:
            self._note_unanswered(db, item)
            history.forget_parts(db, conversation.history_key, item.turn)
            self.end_progress(db, item, "Stopped.")
        return sum(inbox.finish(db, item) for item in items)

    def abandon(self, db: Db, item: Item[Event], why: str) -> None:
        """Give up on it, and tell its sender why."""
        self._note_unanswered(db, item)
        if self.drop(db, item):
            self.end_progress(db, item, "Stopped.")
            text = f"{self._source.mask(why)}\n{changes.kept_gap(db, item.turn).warning}"
            self._outbox.put(db, item.event.chat, Reply.plain(text.rstrip()))

    def drop(self, db: Db, item: Item[Event]) -> bool:
        """Finish it and cancel its cards, without a reply. False if it was finished already."""
        for request in requests.open_in(db, item.event.conversation.key):
            if request.question.caller.turn == item.turn:
                self._broker.cancel(db, request, "Its turn has ended.", time.time())
        history.forget_parts(db, item.event.conversation.history_key, item.turn)
        return inbox.finish(db, item)

    def end_progress(self, db: Db, item: Item[Event], text: str) -> None:
        """Replace the "Working since" line of a turn that was cut off, if it has one."""
        if outbox.has(db, tag := f"{item.turn}/progress"):
            self._outbox.put(db, item.event.chat, Reply.plain(text), tag)

    def _note_unanswered(self, db: Db, item: Item[Event]) -> None:
        event = item.event
        if item.is_command or not isinstance(event, Message):
            return
        if event.shared and shares.ahead_of(db, item.id, event.conversation):
            return  # It would land in the middle of someone else's turn.
        if event.text and inbox.is_open(db, item):
            text = mask_known(event.text, self._source.current)
            by = ((OCCASION, f"From {event.sender.key}."),) if event.shared else ()
            asked = Entry("user", text, notes=by)
            history.note_unanswered(
                db, event.conversation.history_key, item.turn, asked, time.time()
            )
