"""Joins what a platform splits out of one action, such as a long paste or an album.

Each part is committed before it is acknowledged. The whole enters the inbox as one message.
"""

import time
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from core.database import Db
from core.events import Event, Message
from core.people import Chat, Conversation
from core.store import Store
from core.wakeup import Wakeup
from gateway.cards.answers import bare_word
from gateway.cards.words import reason_for_no
from gateway.chat.attachments import MAX_ATTACHMENTS
from gateway.chat.slash.parsing import parse_command
from gateway.delivery import inbox
from gateway.delivery.inbox import Inbox
from gateway.delivery.registry import AdapterRegistry

#: How long the next part is waited for.
QUIET_SECONDS = 1.5
#: Messages that were sent further apart are two actions, even if they arrive together.
APART_SECONDS = 10
MAX_PARTS = 100
_FULL_ALBUM = 10
_CATCHING_UP = 3  # Times as long, while a platform that has reconnected reads what it missed.

_MESSAGE = msgspec.json.Decoder(Message)


class _Held(NamedTuple):
    message: Message  # Its `piece`, `album` and `sent_at` are those of the last part.
    parts: int
    addressed: bool


class Joining:
    def __init__(
        self, store: Store, inbox: Inbox, adapters: AdapterRegistry, commands: Collection[str]
    ) -> None:
        self._store, self._inbox, self._adapters, self._commands = store, inbox, adapters, commands
        self._due: dict[str, tuple[Chat, float]] = {}
        self._wakeup = Wakeup()

    def may_be_part(self, event: Event, before: Collection[str]) -> bool:
        """`before` has the places of the parts that are about to be committed ahead of it."""
        if not isinstance(event, Message) or event.sender.is_bot:
            return False
        return bool(event.piece) or place_of(event) in self._due or place_of(event) in before

    def accept(self, db: Db, event: Event, addressed: bool) -> None:
        """From inside `Store.write`. Anything but a part goes straight on, behind what is held."""
        if isinstance(event, Message) and not event.sender.is_bot:
            held = _find(db, place := place_of(event))
            if (held or event.piece) and inbox.has(db, event):
                return
            if held and self._continues(held, event):
                inbox.note(db, event, time.time())
                whole = _joined(held.message, event)
                self._hold(db, place, _Held(whole, held.parts + 1, held.addressed or addressed))
                if not event.piece:
                    self._release(db, place)
                return
            if held:
                self._release(db, place)
            if event.piece:
                inbox.note(db, event, time.time())
                self._hold(db, place, _Held(event, 1, addressed))
                return
        if addressed:
            self._inbox.accept(db, event)

    async def keep_releasing(self) -> None:
        """Lets go of each action whose last part has not been followed in time."""
        for place, stored in self._store.peek(_all):
            self._wait(place, _MESSAGE.decode(stored).chat, _CATCHING_UP)
        while True:
            for place, (chat, due) in list(self._due.items()):
                status = self._adapters.statuses.get(chat.platform)
                if not status or status.state != "connected":  # The rest could not have come.
                    self._due[place] = chat, time.monotonic() + QUIET_SECONDS * _CATCHING_UP
                elif due <= time.monotonic() and self._due.get(place) == (chat, due):
                    await self._store.write(self._release, place)
            await self._wakeup.sleep(QUIET_SECONDS / 10 if self._due else None)

    def _continues(self, held: _Held, part: Message) -> bool:
        last = held.message
        if held.parts >= MAX_PARTS or _files(last) + _files(part) > MAX_ATTACHMENTS:
            return False
        if last.album and last.album == part.album:
            return True
        if abs(part.sent_at - last.sent_at) > APART_SECONDS:
            return False
        if last.piece == "album":  # A longer selection goes on in a second album.
            may_go_on = not last.album or len(last.attachments) % _FULL_ALBUM == 0
            return may_go_on and bool(part.attachments)
        if last.piece == "comment":
            return part.piece == "forward" and not self._stands_alone(last)
        if last.piece == "forward":
            return not self._stands_alone(part)
        # Where a paste is cut must not turn its end into a command or a yes.
        is_text = bool(part.text) and not part.attachments
        return is_text and parse_command(part, self._commands) != ("stop", "")

    def _stands_alone(self, message: Message) -> bool:
        text = message.text
        return text.startswith(("/", "!")) or bool(bare_word(text) or reason_for_no(text))

    def _hold(self, db: Db, place: str, held: _Held) -> None:
        row = place, msgspec.json.encode(held.message), held.parts, held.addressed
        db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)", row)
        self._store.after_commit(partial(self._wait, place, held.message.chat))

    def _wait(self, place: str, chat: Chat, times: int = 1) -> None:
        self._due[place] = chat, time.monotonic() + QUIET_SECONDS * times
        self._wakeup.ring()

    def _release(self, db: Db, place: str) -> None:
        held = _find(db, place)
        db.execute("DELETE FROM parts WHERE place = ?", (place,))
        self._store.after_commit(partial(self._due.pop, place, None))
        if held and held.addressed:
            inbox.forget(db, held.message)  # The whole takes its first part's key.
            self._inbox.accept(db, held.message)


def place_of(event: Event) -> str:
    """A mention may open a thread, while the other parts are still outside it."""
    chat = event.chat
    if isinstance(event, Message) and event.opens_thread:
        chat = Chat(chat.platform, chat.id)
    return Conversation(chat, event.sender.id).key


def is_arriving(db: Db, conversation: Conversation) -> bool:
    """Whether a message for the bot has begun there, and waits for its other parts."""
    place = Conversation(conversation.chat, conversation.user).key
    query = "SELECT 1 FROM parts WHERE place = ? AND addressed"
    return db.execute(query, (place,)).fetchone() is not None


def _find(db: Db, place: str) -> _Held | None:
    query = "SELECT message, count, addressed FROM parts WHERE place = ?"
    row = db.execute(query, (place,)).fetchone()
    return _Held(_MESSAGE.decode(row[0]), row[1], bool(row[2])) if row else None


def _all(db: Db) -> list[tuple[str, bytes]]:
    return db.execute("SELECT place, message FROM parts").fetchall()


def _files(message: Message) -> int:
    return len(message.attachments) + sum(len(each.attachments) for each in message.quotes)


def _joined(first: Message, part: Message) -> Message:
    seam = "" if first.piece == "cut at the limit" else "\n"
    # The answer goes in the thread that the mention opened, whichever part held it.
    home = part if part.opens_thread and not first.opens_thread else first
    # Each part of a reply points at the same message.
    quotes = (each for each in part.quotes if each.kind == "forward" or each not in first.quotes)
    return replace(
        home,
        sent_at=part.sent_at,
        key=first.key,
        text=seam.join(filter(None, (first.text, part.text))),
        mentions_bot=first.mentions_bot or part.mentions_bot,
        replies_to_bot=first.replies_to_bot or part.replies_to_bot,
        quotes=(*first.quotes, *quotes),
        attachments=first.attachments + part.attachments,
        unreadable=first.unreadable or part.unreadable,
        piece=part.piece,
        album=part.album,
    )
