"""What a history's key says of it, and where that history may be shown.

A key is PLATFORM:CHAT:THREAD:USER, and has `#NUMBER` after it once its conversation has ended.
"""

from typing import NamedTuple
from urllib.parse import unquote

from core.database import Db
from core.people import SHARED, Chat, Conversation

ENDED = "#"
SUB_AGENT = "sub:"
_PROGRAMS = ("api_server", "webhook")


class Origin(NamedTuple):
    """Each of these is a name for many histories."""

    person: str  # Whose it is. A shared history is its thread's or channel's, and nobody's own.
    thread: str  # That person, in that very chat or thread.
    audience: str  # That person, wherever the same people can read.
    chat: Chat

    @property
    def scopes(self) -> set[str]:
        return {self.person, self.thread, self.audience}


def origin(db: Db, key: str) -> Origin | None:
    """None for the history of a job, a program or a sub-agent."""
    thread = key.partition(ENDED)[0]
    parts = thread.split(":")
    if len(parts) != 4 or key.startswith(SUB_AGENT):
        return None
    chat = Chat(*map(unquote, parts[:3]))
    platform, user = parts[0], parts[3]
    if platform in _PROGRAMS or chat.id.startswith("job:"):
        return None
    if user == SHARED:
        return Origin(thread, thread, thread, chat)
    private = db.execute("SELECT 1 FROM private_threads WHERE chat = ?", (chat.key,)).fetchone()
    audience = thread if private else f"{platform}:{parts[1]}::{user}"
    return Origin(f"{platform}:{user}", thread, audience, chat)


def scopes_seen_from(db: Db, conversation: Conversation) -> set[str]:
    """In a direct chat, all of one's own. In a group, only what its readers could have read."""
    here = origin(db, conversation.history_key)
    if here is None:
        return set()
    if conversation.chat.id == conversation.user:
        return {here.person}
    channel = Conversation(Chat(here.chat.platform, here.chat.id), conversation.user)
    return {here.thread} if conversation.shared else {here.thread, channel.key}


def is_within(db: Db, key: str, scopes: set[str]) -> bool:
    found = origin(db, key)
    return found is not None and not found.scopes.isdisjoint(scopes)


def note_private_thread(db: Db, chat: Chat) -> None:
    db.execute("INSERT OR IGNORE INTO private_threads VALUES (?)", (chat.key,))
