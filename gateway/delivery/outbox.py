"""What each outgoing message should say, and how much of that the platform has.

A streamed reply or a decided card is the same row put again, so sending and editing are one job:
make the platform match the row.
"""

import asyncio
import json
import time
from dataclasses import dataclass

import msgspec

from core.database import Db
from core.people import Chat
from core.replies import Reply
from core.store import Store

_REPLY = msgspec.msgpack.Decoder(Reply)


@dataclass
class Outgoing:
    id: int
    chat: Chat
    reply: Reply
    revision: int
    shown: list[tuple[str, str]]  # For each part sent: its message id and a digest.
    thread_gone: bool
    queued_at: float


@dataclass(frozen=True)
class Receipt:
    chat: Chat
    message_ids: list[str]
    delivered_at: float | None
    failure: str

    @property
    def delivered(self) -> bool:
        return self.delivered_at is not None


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        #: The chats that have something new to send, until the sender has seen them.
        self.news: asyncio.Queue[Chat] = asyncio.Queue()

    def put(self, db: Db, chat: Chat, reply: Reply, tag: str | None = None) -> int:
        """From inside `Store.write`: queue a message, or revise the one that has this tag."""
        self._store.after_commit(lambda: self.news.put_nowait(chat))
        return put(db, chat, reply, time.time(), tag)

    async def post(self, chat: Chat, reply: Reply, tag: str | None = None) -> None:
        """As `put`, in a transaction of its own."""
        await self._store.write(self.put, chat, reply, tag)


def put(db: Db, chat: Chat, reply: Reply, now: float, tag: str | None = None) -> int:
    """Queue a message or, if `tag` has been used before, revise that one. Returns its id."""
    (row,) = db.execute(
        "INSERT INTO outbox (tag, platform, chat, thread, reply, queued_at)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tag) DO UPDATE SET reply = excluded.reply,"
        " revision = revision + 1, queued_at = excluded.queued_at, failure = '' RETURNING id",
        (tag, chat.platform, chat.id, chat.thread, msgspec.msgpack.encode(reply), now),
    ).fetchall()
    return int(row[0])


def has(db: Db, tag: str) -> bool:
    return db.execute("SELECT 1 FROM outbox WHERE tag = ?", (tag,)).fetchone() is not None


def message_ids(db: Db, tag: str) -> list[str]:
    """Of the parts that have been sent under this tag, if any."""
    row = db.execute("SELECT id FROM outbox WHERE tag = ?", (tag,)).fetchone()
    return receipt(db, row[0]).message_ids if row else []


def next_for(db: Db, chat: Chat) -> Outgoing | None:
    row = db.execute(
        "SELECT id, reply, revision, shown, thread_gone, queued_at FROM outbox WHERE platform = ?"
        " AND chat = ? AND thread = ? AND reply IS NOT NULL ORDER BY id LIMIT 1",
        (chat.platform, chat.id, chat.thread),
    ).fetchone()
    if row is None:
        return None
    id, reply, revision, shown, thread_gone, queued_at = row
    parts = [(message_id, digest) for message_id, digest in json.loads(shown)]
    return Outgoing(id, chat, _REPLY.decode(reply), revision, parts, bool(thread_gone), queued_at)


def waiting_chats(db: Db) -> list[Chat]:
    rows = db.execute("SELECT DISTINCT platform, chat, thread FROM outbox WHERE reply IS NOT NULL")
    return [Chat(*row) for row in rows]


def note_progress(db: Db, outgoing: Outgoing) -> None:
    db.execute(
        "UPDATE outbox SET shown = ?, thread_gone = ? WHERE id = ?",
        (json.dumps(outgoing.shown), outgoing.thread_gone, outgoing.id),
    )


def close(db: Db, outgoing: Outgoing, sent_at: float, failure: str = "") -> None:
    """This revision has arrived, or never will. A newer one stays queued."""
    db.execute(
        "UPDATE outbox SET shown = ?, thread_gone = ?, delivered_at = ifnull(delivered_at, ?),"
        " failure = ?, reply = CASE WHEN revision = ? THEN NULL ELSE reply END WHERE id = ?",
        (
            json.dumps(outgoing.shown),
            outgoing.thread_gone,
            None if failure else sent_at,
            failure,
            outgoing.revision,
            outgoing.id,
        ),
    )


def forget_shown(db: Db, outgoing_id: int) -> None:
    """The next revision is sent afresh, not edited in."""
    db.execute("UPDATE outbox SET shown = '[]' WHERE id = ?", (outgoing_id,))


def receipt(db: Db, outgoing_id: int) -> Receipt:
    row = db.execute("SELECT * FROM outbox WHERE id = ?", (outgoing_id,)).fetchone()
    chat = Chat(row["platform"], row["chat"], row["thread"])
    ids = [message_id for message_id, _ in json.loads(row["shown"])]
    return Receipt(chat, ids, row["delivered_at"], row["failure"])
