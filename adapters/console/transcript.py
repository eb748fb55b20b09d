"""The messages of the console's chat."""

from typing import NamedTuple

import msgspec

from core.database import Db
from core.events import Message
from core.replies import File, Reply

KEPT_MESSAGES = 200
KEPT_FILES = 20
_NEXT_REVISION = "(SELECT ifnull(max(revision), 0) + 1 FROM console_messages)"
_REPLY = msgspec.msgpack.Decoder(Reply)


class Line(NamedTuple):
    id: int
    revision: int
    at: float
    from_person: bool
    reply: Reply  # Without its file.
    file_name: str
    has_file: bool  # Whether it is still kept.


def add(db: Db, key: str, reply: Reply, now: float, event: Message | None = None) -> int:
    """Returns the message's id, which is the same if `key` has come before."""
    name, content = (reply.file.name, reply.file.content) if reply.file else ("", None)
    said = event and msgspec.json.encode(event)
    db.execute(
        "INSERT OR IGNORE INTO console_messages"
        f" VALUES (NULL, ?, {_NEXT_REVISION}, ?, ?, ?, ?, ?, ?)",
        (key, now, event is not None, _encoded(reply), said, name, content),
    )
    (number,) = db.execute("SELECT id FROM console_messages WHERE key = ?", (key,)).fetchone()
    db.execute(
        "DELETE FROM console_messages WHERE id <= ? AND event IS NULL", (number - KEPT_MESSAGES,)
    )
    if reply.file:
        expired = db.execute(
            "SELECT id FROM console_messages WHERE file NOT NULL"
            " ORDER BY id DESC LIMIT -1 OFFSET ?",
            (KEPT_FILES,),
        ).fetchall()
        db.executemany(
            f"UPDATE console_messages SET file = NULL, revision = {_NEXT_REVISION} WHERE id = ?",
            expired,
        )
    return int(number)


def revise(db: Db, message_id: str, reply: Reply) -> bool:
    query = f"UPDATE console_messages SET reply = ?, revision = {_NEXT_REVISION} WHERE id = ?"
    return db.execute(query, (_encoded(reply), message_id)).rowcount == 1


def revision(db: Db) -> int:
    return int(db.execute("SELECT ifnull(max(revision), 0) FROM console_messages").fetchone()[0])


def since(db: Db, seen: int) -> list[Line]:
    """What was added or revised after the revision `seen`, oldest first."""
    rows = db.execute(
        "SELECT id, revision, at, from_person, reply, file_name, file NOT NULL"
        " FROM console_messages WHERE revision > ? ORDER BY id",
        (seen,),
    )
    return [Line(*row)._replace(reply=_REPLY.decode(row["reply"])) for row in rows]


def file(db: Db, key_or_id: str) -> File | None:
    query = "SELECT file_name, file FROM console_messages WHERE ? IN (key, id || '')"
    row = db.execute(query, (key_or_id,)).fetchone()
    return File(*row) if row and row[1] is not None else None


def unheard(db: Db) -> list[Message]:
    rows = db.execute("SELECT event FROM console_messages WHERE event NOT NULL ORDER BY id")
    return [msgspec.json.decode(event, type=Message) for (event,) in rows]


def mark_heard(db: Db, messages: list[Message]) -> None:
    keys = [(message.key,) for message in messages]
    db.executemany("UPDATE console_messages SET event = NULL WHERE key = ?", keys)


def _encoded(reply: Reply) -> bytes:
    return msgspec.msgpack.encode(Reply(reply.blocks, reply.buttons))
