"""What each outgoing message should say, and how much of that the platform has.

A streamed reply or a decided card is the same row put again, so sending and editing are one job:
make the platform match the row.
"""

import asyncio
import json
import time
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import msgspec

from core.database import Db
from core.people import Chat, Person
from core.replies import Reply
from core.store import Store

_REPLY = msgspec.msgpack.Decoder(Reply)
_encode = msgspec.msgpack.encode


class Lane(IntEnum):
    """A message overtakes those of the later lanes, even between their parts."""

    CARD = 0
    NOTICE = 1  # The gateway's own answer to what someone just did.
    TEXT = 2
    DRAFT = 3  # What a later revision will replace.


class Queued(NamedTuple):
    id: int
    lane: int
    revision: int


@dataclass
class Outgoing:
    id: int
    chat: Chat
    reply: Reply
    revision: int
    shown: list[tuple[str, str]]  # For each part sent: its message id and a digest.
    thread_gone: bool
    queued_at: float
    lane: int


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

    def put(
        self,
        db: Db,
        chat: Chat,
        reply: Reply,
        tag: str | None = None,
        *,
        lane: Lane = Lane.TEXT,
        reader: str = "",
    ) -> int:
        """From inside `Store.write`: queue a message, or revise the one that has this tag."""
        self._store.after_commit(lambda: self.news.put_nowait(chat))
        return put(db, chat, reply, time.time(), tag, lane=lane, reader=reader)

    def put_result(self, db: Db, chat: Chat, reply: Reply) -> None:
        """Queue what a job or a webhook has to say. In a DM, `/stop` drops it."""
        self.put(db, chat, reply, reader=only_reader(chat))

    async def post(self, chat: Chat, reply: Reply, tag: str | None = None) -> None:
        """As `put`, in a transaction of its own."""
        await self._store.write(self.put, chat, reply, tag)

    def drop(self, db: Db, chat: Chat, reader: str) -> int:
        """Give up this reader's unsent text in a chat and its threads. Returns how many went."""
        dropped = db.execute(
            "UPDATE outbox SET reply = NULL, failure = 'its reader sent /stop'"
            " WHERE platform = ? AND chat = ? AND reader = ? AND reply IS NOT NULL"
            " RETURNING thread, lane",
            (chat.platform, chat.id, reader),
        ).fetchall()
        for thread in {thread for thread, _ in dropped}:
            self._store.after_commit(
                partial(self.news.put_nowait, Chat(chat.platform, chat.id, thread))
            )
        return sum(lane == Lane.TEXT for _, lane in dropped)


def only_reader(chat: Chat) -> str:
    """A DM has its person's id, so this names nobody in a group."""
    return Person(chat.platform, chat.id).key


def put(
    db: Db,
    chat: Chat,
    reply: Reply,
    now: float,
    tag: str | None = None,
    *,
    lane: Lane = Lane.TEXT,
    reader: str = "",
) -> int:
    """Queue a message or, if `tag` has been used before, revise that one. Returns its id.

    `reader` is the person whose `/stop` drops it while it is unsent.
    """
    (row,) = db.execute(
        "INSERT INTO outbox (tag, platform, chat, thread, reply, queued_at, lane, reader)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (tag) DO UPDATE SET reply = excluded.reply,"
        " revision = revision + 1, queued_at = excluded.queued_at, failure = '',"
        " lane = excluded.lane, reader = excluded.reader RETURNING id",
        (tag, chat.platform, chat.id, chat.thread, _encode(reply), now, lane, reader),
    ).fetchall()
    return int(row[0])


def has(db: Db, tag: str) -> bool:
    return db.execute("SELECT 1 FROM outbox WHERE tag = ?", (tag,)).fetchone() is not None


def message_ids(db: Db, tag: str) -> list[str]:
    """Of the parts that have been sent under this tag, if any."""
    row = db.execute("SELECT id FROM outbox WHERE tag = ?", (tag,)).fetchone()
    return receipt(db, row[0]).message_ids if row else []


def queued_for(db: Db, chat: Chat, limit: int) -> list[Queued]:
    """In the order of sending."""
    rows = db.execute(
        "SELECT id, lane, revision FROM outbox WHERE platform = ? AND chat = ? AND thread = ?"
        " AND reply IS NOT NULL ORDER BY lane, id LIMIT ?",
        (chat.platform, chat.id, chat.thread, limit),
    )
    return [Queued(*row) for row in rows]


def card_waits_beside(db: Db, chat: Chat) -> bool:
    """Whether the chat's oldest unsent card is in another of its threads."""
    row = db.execute(
        "SELECT thread FROM outbox WHERE platform = ? AND chat = ? AND lane = ?"
        " AND reply IS NOT NULL AND delivered_at IS NULL ORDER BY id LIMIT 1",
        (chat.platform, chat.id, Lane.CARD),
    ).fetchone()
    return row is not None and row[0] != chat.thread


def get(db: Db, outgoing_id: int) -> Outgoing | None:
    """None if nothing of it is left to send."""
    query = "SELECT * FROM outbox WHERE id = ? AND reply IS NOT NULL"
    if (row := db.execute(query, (outgoing_id,)).fetchone()) is None:
        return None
    return Outgoing(
        outgoing_id,
        Chat(row["platform"], row["chat"], row["thread"]),
        _REPLY.decode(row["reply"]),
        row["revision"],
        [(message_id, digest) for message_id, digest in json.loads(row["shown"])],
        bool(row["thread_gone"]),
        row["queued_at"],
        row["lane"],
    )


def waiting_chats(db: Db) -> list[Chat]:
    rows = db.execute("SELECT DISTINCT platform, chat, thread FROM outbox WHERE reply IS NOT NULL")
    return [Chat(*row) for row in rows]


def note_progress(db: Db, outgoing: Outgoing) -> None:
    db.execute(
        "UPDATE outbox SET shown = ?, thread_gone = ? WHERE id = ?",
        (json.dumps(outgoing.shown), outgoing.thread_gone, outgoing.id),
    )


def close(db: Db, outgoing: Outgoing, sent_at: float, failure: str = "") -> bool:
    """This revision has arrived, or never will. A newer one stays queued.

    Returns whether it is the first to arrive.
    """
    rows = db.execute(
        "UPDATE outbox SET shown = ?, thread_gone = ?, delivered_at = ifnull(delivered_at, ?),"
        " failure = ?, reply = CASE WHEN revision = ? THEN NULL ELSE reply END WHERE id = ?"
        " RETURNING delivered_at",
        (
            json.dumps(outgoing.shown),
            outgoing.thread_gone,
            None if failure else sent_at,
            failure,
            outgoing.revision,
            outgoing.id,
        ),
    ).fetchall()
    return any(row[0] == sent_at for row in rows)


def forget_shown(db: Db, outgoing_id: int) -> None:
    """The next revision is sent afresh, not edited in."""
    db.execute("UPDATE outbox SET shown = '[]' WHERE id = ?", (outgoing_id,))


def receipt(db: Db, outgoing_id: int) -> Receipt:
    row = db.execute("SELECT * FROM outbox WHERE id = ?", (outgoing_id,)).fetchone()
    chat = Chat(row["platform"], row["chat"], row["thread"])
    ids = [message_id for message_id, _ in json.loads(row["shown"])]
    return Receipt(chat, ids, row["delivered_at"], row["failure"])
