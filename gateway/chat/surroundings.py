"""What a message points at but does not carry: its thread, its links, and what it answers."""

import asyncio
import time
from collections.abc import Awaitable, Sequence

import structlog

from adapters.base import SendError
from agent import history
from core.database import Db
from core.events import BOT, Message, Quote
from core.people import Conversation
from core.store import Store
from gateway.chat.invocation import Invocation
from gateway.delivery.registry import AdapterRegistry

FETCH_SECONDS = 5
#: How many of the newest outgoing messages are searched for the one that a reply names.
MAX_SEARCHED = 20_000
_MARK_SECONDS = 30 * 86400
_ODD_ANSWER = (AttributeError, LookupError, TypeError, ValueError)
_NO_THREAD = "[The earlier messages of this thread could not be fetched.]"
_NO_LINKS = "[The messages that the user linked to could not be fetched.]"

log = structlog.get_logger()


class Surroundings:
    def __init__(self, store: Store, adapters: AdapterRegistry) -> None:
        self._store, self._adapters = store, adapters

    async def fetch(self, call: Invocation) -> tuple[list[Quote], list[str]]:
        """The quotes, and what to tell the model of those that could not be had."""
        message, key = call.message, call.caller.conversation.history_key
        quotes: list[Quote] = []
        problems: list[str] = []

        async def attempt(fetching: Awaitable[Sequence[Quote]], failure: str) -> None:
            try:
                async with asyncio.timeout(FETCH_SECONDS):
                    quotes.extend(await fetching)
            except (SendError, TimeoutError, *_ODD_ANSWER) as error:
                log.warning("context not fetched", chat=message.chat.key, error=repr(error))
                problems.append(failure)

        if adapter := self._adapters.adapter_for(message.chat):
            if _in_thread(message) and not message.opens_thread:
                seen = self._store.peek(_seen_up_to, call.caller.conversation)
                await attempt(adapter.earlier(message, seen), _NO_THREAD)
            await attempt(adapter.linked(message), _NO_LINKS)
        answered = any(each.kind in ("reply", "excerpt") for each in message.quotes)
        if message.reply_to not in ("", message.chat.thread) and not (answered or message.quoted):
            quotes.append(await self._store.scan(_answered, message, key))
        return quotes, problems

    async def note_seen(self, call: Invocation, problems: Sequence[str]) -> None:
        """Call just before the prompt enters the history."""
        if _in_thread(call.message) and _NO_THREAD not in problems:
            name = _mark_name(call.caller.conversation)
            await self._store.write(_mark, name, call.message.id, time.time())


def _in_thread(message: Message) -> bool:
    return bool(message.id and message.chat.thread)


def _mark_name(conversation: Conversation) -> str:
    """A shared channel has one history for many threads."""
    shared = conversation.shared
    return f"{conversation.chat.key}@{shared}" if shared else conversation.key


def _mark(db: Db, conversation: str, message: str, now: float) -> None:
    db.execute("DELETE FROM threads_seen WHERE at < ?", (now - _MARK_SECONDS,))
    db.execute("INSERT OR REPLACE INTO threads_seen VALUES (?, ?, ?)", (conversation, message, now))


def _seen_up_to(db: Db, conversation: Conversation) -> str:
    """Empty if what was shown never reached the history, or retention has taken it."""
    query = "SELECT message, at FROM threads_seen WHERE conversation = ?"
    if (mark := db.execute(query, (_mark_name(conversation),)).fetchone()) is None:
        return ""
    key = conversation.history_key
    first, last = history.first_at(db, key), history.last_time(db, key)
    return str(mark[0]) if first and first - 60 <= mark[1] <= last else ""


def _answered(db: Db, message: Message, conversation: str) -> Quote:
    """WhatsApp names only the id of the message, so its words come from this conversation."""
    chat = message.chat
    query = "SELECT id FROM inbox WHERE platform = ? AND key = ?"
    if theirs := db.execute(query, (chat.platform, message.reply_to)).fetchone():
        asked = history.question_of(db, conversation, f"message-{theirs[0]}")
        return Quote("reply", message.sender.name, asked.text) if asked else Quote("reply")
    ours = db.execute(
        "SELECT tag FROM outbox WHERE id > (SELECT max(id) FROM outbox) - ? AND platform = ?"
        " AND chat = ? AND instr(shown, json_quote(?)) ORDER BY id DESC LIMIT 1",
        (MAX_SEARCHED, chat.platform, chat.id, message.reply_to),
    ).fetchone()
    if ours is None:
        return Quote("reply")
    turn, _, step = (ours[0] or "").partition("/")
    rows = history.turn_rows(db, conversation, turn)
    said = [row for row in rows if row.entry.role == "assistant" and str(row.step) == step]
    return Quote("reply", BOT, said[0].entry.text if said else "")
