"""What to call the people and chats that the settings and the log know only by an id."""

from collections.abc import Iterable

from msgspec import structs

from core.database import Db
from core.people import Chat, Conversation, Person

_LOOKED_AT = 20  # A person's latest entries. Only those of their own actions hold a name.


def name_of(db: Db, key: str) -> str:
    """The name under which they last acted, or nothing. They chose it, so show the id too."""
    row = db.execute(
        "SELECT json_extract(details, '$.name') AS name FROM (SELECT id, details FROM audit"
        "  INDEXED BY audit_by_person WHERE person = ? ORDER BY id DESC LIMIT ?)"
        " WHERE json_valid(details) AND json_extract(details, '$.role') NOT NULL AND name != ''"
        " ORDER BY id DESC LIMIT 1",
        (key, _LOOKED_AT),
    ).fetchone()
    return str(row[0]) if row else ""


def named(db: Db, person: Person) -> Person:
    return structs.replace(person, name=person.name or name_of(db, person.key))


def labels(db: Db, keys: Iterable[str]) -> dict[str, str]:
    """Each key with its name, if it has one: `Ana (telegram:7)`."""
    return {key: f"{name} ({key})" if (name := name_of(db, key)) else key for key in set(keys)}


def of_chat(chat: Chat) -> str:
    return f"chat {chat.id}" + f", thread {chat.thread}" * bool(chat.thread)


def of_conversation(key: str) -> str:
    try:
        conversation = Conversation.from_key(key)
    except ValueError:  # An entry of an older version, or one that names something else here.
        return key
    chat = conversation.chat
    where = "a direct chat" if chat == Chat(chat.platform, conversation.user) else of_chat(chat)
    return f"{where} on {chat.platform}"
