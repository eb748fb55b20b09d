"""Which threads and channels are shared, and who has spoken in them."""

import msgspec

from agent import origins
from core.database import Db
from core.events import Event
from core.people import SHARED, Chat, Conversation, Role


def name_of(chat: Chat) -> str:
    return f"{chat.key}:{SHARED}"


def exists(db: Db, name: str) -> bool:
    return db.execute("SELECT 1 FROM shares WHERE name = ?", (name,)).fetchone() is not None


def add(db: Db, name: str) -> None:
    db.execute("INSERT OR IGNORE INTO shares VALUES (?)", (name,))


def remove(db: Db, name: str) -> None:
    db.execute("DELETE FROM shares WHERE name = ?", (name,))


def covering(db: Db, event: Event) -> str:
    """A channel's share covers its threads, since Slack and Discord open one for each mention."""
    chat = event.chat
    places = [chat] if event.in_private_thread else [chat, Chat(chat.platform, chat.id)]
    return next((name for name in map(name_of, places) if exists(db, name)), "")


def placed(db: Db, event: Event, role: Role | None) -> Event:
    """Settled once, as it arrives. Anyone may be a guest, so guests stay out of what is shared."""
    if event.in_private_thread:
        origins.note_private_thread(db, event.chat)
    joins = not event.is_direct and role in (Role.OWNER, Role.USER)
    return msgspec.structs.replace(event, shared=covering(db, event) if joins else "")


def members(db: Db, name: str) -> list[Conversation]:
    query = "SELECT DISTINCT member FROM inbox WHERE shared = ? AND shared != ''"
    return [_member(member) for (member,) in db.execute(query, (name,))]


def ahead_of(db: Db, id: int, member: Conversation) -> Conversation | None:
    """Whoever has an earlier event open in the same share. A restart keeps this order."""
    query = (
        "SELECT member FROM inbox INDEXED BY inbox_open_shared"
        " WHERE shared = ? AND shared != '' AND event IS NOT NULL AND id < ? AND member != ?"
        " ORDER BY id LIMIT 1"
    )
    row = db.execute(query, (member.shared, id, msgspec.json.encode(member).decode())).fetchone()
    return _member(row[0]) if row else None


def is_own_turn(db: Db, asker: Conversation, turn: str) -> bool:
    if not asker.shared:
        return True
    query = "SELECT member FROM inbox WHERE id = ? AND shared = ?"
    row = db.execute(query, (turn.removeprefix("message-"), asker.shared)).fetchone()
    return row is not None and _member(row[0]).user == asker.user


def _member(stored: str) -> Conversation:
    return msgspec.json.decode(stored, type=Conversation)
