"""What was said in each conversation. A turn's progress is read back from here after a crash."""

from dataclasses import dataclass, field

import msgspec

from agent.models.base import Entry, Image, ToolCall
from agent.origins import SUB_AGENT
from approvals.actions import Caller
from core.database import Db
from core.people import SHARED

_ENTRY = msgspec.json.Decoder(Entry)
_IMAGES = msgspec.msgpack.Decoder(tuple[Image, ...])
#: More than a request may hold, so any that this leaves out are about to be summarised.
MAX_LOADED_IMAGE_BYTES = 40_000_000
#: Of all conversations together. What people sent stays in their `received/` folder.
MAX_STORED_IMAGE_BYTES = 64 * 2**20


@dataclass(slots=True)
class Row:
    turn: str
    step: int
    entry: Entry
    id: int = 0  # Zero until it is stored.


@dataclass
class Transcript:
    """The part of a conversation that the model is shown."""

    model: str = ""
    summary: str = ""
    rows: list[Row] = field(default_factory=list)


def load(db: Db, conversation: str, image_bytes: int = MAX_LOADED_IMAGE_BYTES) -> Transcript:
    head = db.execute("SELECT * FROM conversations WHERE key = ?", (conversation,)).fetchone()
    found = db.execute(
        "SELECT id, turn, step, entry, length(images) FROM history"
        " WHERE conversation = ? AND id > ? ORDER BY id",
        (conversation, head["summary_end"] if head else 0),
    ).fetchall()
    rows = [Row(turn, step, _ENTRY.decode(entry), id) for id, turn, step, entry, _ in found]
    for row, stored in zip(reversed(rows), reversed(found), strict=True):
        if stored[-1] and image_bytes > 0:
            image_bytes -= stored[-1]
            (images,) = db.execute("SELECT images FROM history WHERE id = ?", (row.id,)).fetchone()
            row.entry = msgspec.structs.replace(row.entry, images=_IMAGES.decode(images))
    return Transcript(head["model"], head["summary"], rows) if head else Transcript(rows=rows)


def append(db: Db, conversation: str, row: Row, now: float) -> int:
    images = msgspec.msgpack.encode(row.entry.images) if row.entry.images else None
    entry = msgspec.json.encode(msgspec.structs.replace(row.entry, images=()))
    inserted = db.execute(
        "INSERT INTO history (conversation, turn, step, entry, created_at, images)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (conversation, row.turn, row.step, entry, now, images),
    )
    if images:
        _drop_oldest_images(db)
    return inserted.lastrowid or 0


def drop_prefix(db: Db, conversation: str) -> None:
    """For whoever changes a row that is still sent. The next request starts a new prefix."""
    db.execute(
        "DELETE FROM prefixes WHERE entry = (SELECT min(id) FROM history WHERE conversation = ?1"
        " AND id > ifnull((SELECT summary_end FROM conversations WHERE key = ?1), 0))",
        (conversation,),
    )


def drop_images(db: Db, conversation: str) -> None:
    query = "UPDATE history SET images = NULL WHERE conversation = ? AND images IS NOT NULL"
    if db.execute(query, (conversation,)).rowcount:
        drop_prefix(db, conversation)


def _drop_oldest_images(db: Db) -> None:
    """Most conversations just fall silent, and would keep their images for ever."""
    query = "SELECT id, conversation, length(images) FROM history WHERE images IS NOT NULL"
    total = 0
    for id, conversation, size in db.execute(f"{query} ORDER BY id DESC").fetchall():
        if (total := total + size) > MAX_STORED_IMAGE_BYTES:
            db.execute("UPDATE history SET images = NULL WHERE id = ?", (id,))
            drop_prefix(db, conversation)


def last_turn(db: Db, conversation: str) -> str | None:
    row = db.execute(
        "SELECT turn FROM history WHERE conversation = ? ORDER BY id DESC LIMIT 1", (conversation,)
    ).fetchone()
    return str(row[0]) if row else None


def last_time(db: Db, conversation: str) -> float:
    query = "SELECT created_at FROM history WHERE conversation = ? ORDER BY id DESC LIMIT 1"
    row = db.execute(query, (conversation,)).fetchone()
    return float(row[0]) if row else 0


def began_at(db: Db, conversation: str, turn: str) -> float | None:
    query = "SELECT min(created_at) FROM history WHERE conversation = ? AND turn = ?"
    began: float | None = db.execute(query, (conversation, turn)).fetchone()[0]
    return began


def first_at(db: Db, conversation: str) -> float | None:
    query = "SELECT min(created_at) FROM history WHERE conversation = ?"
    began: float | None = db.execute(query, (conversation,)).fetchone()[0]
    return began


def note_unanswered(db: Db, conversation: str, turn: str, asked: Entry, now: float) -> None:
    """Keep a turn that ended before its first step, so that `/retry` and `/undo` mean this one."""
    if last_turn(db, conversation) != turn:
        for entry in (asked, Entry("assistant", "(Stopped before I answered.)")):
            append(db, conversation, Row(turn, 0, entry), now)


def turn_rows(db: Db, conversation: str, turn: str) -> list[Row]:
    """One turn's entries, as far as they have not been summarised."""
    return [row for row in load(db, conversation, 0).rows if row.turn == turn]


def question_of(db: Db, conversation: str, turn: str) -> Entry | None:
    """What began a turn, even if it has been summarised since."""
    row = db.execute(
        "SELECT entry, images FROM history WHERE conversation = ? AND turn = ? ORDER BY id LIMIT 1",
        (conversation, turn),
    ).fetchone()
    if row is None or (entry := _ENTRY.decode(row["entry"])).role != "user":
        return None
    return msgspec.structs.replace(entry, images=_IMAGES.decode(row[1]) if row[1] else ())


def call_name(turn: str, step: int, index: int) -> str:
    """What the gate knows a tool call by. A model's own ids repeat."""
    return f"{turn}/{step}/{index}"


def find_call(db: Db, conversation: str, name: str) -> ToolCall | None:
    for row in load(db, conversation, 0).rows:
        for index, call in enumerate(row.entry.calls):
            if call_name(row.turn, row.step, index) == name:
                return call
    return None


def summarise(db: Db, conversation: str, summary: str, last_id: int) -> None:
    db.execute(
        "INSERT INTO conversations (key, summary, summary_end) VALUES (?, ?, ?) ON CONFLICT"
        " DO UPDATE SET summary = excluded.summary, summary_end = excluded.summary_end",
        (conversation, summary, last_id),
    )
    # The model will not see these again, unless /retry repeats the last turn's question.
    db.execute(
        "UPDATE history SET images = NULL WHERE conversation = ?1 AND id <= ?2"
        " AND images IS NOT NULL AND id !="
        " (SELECT min(id) FROM history WHERE conversation = ?1 AND turn = ?3)",
        (conversation, last_id, last_turn(db, conversation)),
    )


def set_model(db: Db, conversation: str, model: str) -> None:
    db.execute(
        "INSERT INTO conversations (key, model) VALUES (?, ?)"
        " ON CONFLICT DO UPDATE SET model = excluded.model",
        (conversation, model),
    )


def model_of(db: Db, conversation: str) -> str:
    row = db.execute("SELECT model FROM conversations WHERE key = ?", (conversation,)).fetchone()
    return str(row[0]) if row else ""


def restart_turn(db: Db, conversation: str, turn: str, new_turn: str) -> None:
    """Drop a turn's answer, and make its question the start of another."""
    db.execute(
        "DELETE FROM history WHERE conversation = ?1 AND turn = ?2 AND id >"
        " (SELECT min(id) FROM history WHERE conversation = ?1 AND turn = ?2)",
        (conversation, turn),
    )
    db.execute(
        "UPDATE history SET turn = ? WHERE conversation = ? AND turn = ?",
        (new_turn, conversation, turn),
    )


def key_of(caller: Caller) -> str:
    """A sub-agent has a history of its own, for as long as its turn lasts."""
    key = caller.conversation.history_key
    return f"{SUB_AGENT}{key}/{caller.part}" if caller.part else key


def parts(db: Db, caller: Caller) -> list[str]:
    """The keys of this turn's sub-agents."""
    query = "SELECT DISTINCT conversation FROM history WHERE conversation > ? AND conversation < ?"
    return [
        key for (key,) in db.execute(query, _of_parts(caller.conversation.history_key, caller.turn))
    ]


def forget_parts(db: Db, conversation: str, *turn: str) -> None:
    """The histories of one turn's sub-agents, or of every turn's."""
    query = "DELETE FROM history WHERE conversation > ? AND conversation < ?"
    db.execute(query, _of_parts(conversation, *turn))


def _of_parts(*start: str) -> tuple[str, str]:
    stem = SUB_AGENT + "/".join(start)
    return f"{stem}/", f"{stem}0"  # The character after the slash.


def forget_turn(db: Db, conversation: str, turn: str) -> None:
    db.execute("DELETE FROM history WHERE conversation = ? AND turn = ?", (conversation, turn))
    _forget_threads_seen(db, conversation)


def _forget_threads_seen(db: Db, conversation: str) -> None:
    """What was quoted from a thread has gone, so it is shown again. A share has many threads."""
    db.execute("DELETE FROM threads_seen WHERE conversation = ?", (conversation,))
    if conversation.endswith(SHARED):
        query = "DELETE FROM threads_seen WHERE substr(conversation, -length(?1)) = ?1"
        db.execute(query, (f"@{conversation}",))


def forget(db: Db, conversation: str) -> None:
    forget_parts(db, conversation)
    _forget_threads_seen(db, conversation)
    db.execute("DELETE FROM history WHERE conversation = ?", (conversation,))
    db.execute("DELETE FROM rollback_notes WHERE conversation = ?", (conversation,))
    db.execute("UPDATE conversations SET summary = '' WHERE key = ?", (conversation,))
