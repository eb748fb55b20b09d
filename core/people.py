"""Who is speaking, and where."""

from enum import StrEnum
from urllib.parse import quote, unquote

from msgspec import Struct

#: In place of a person's id, in the name of a shared history. No quoted id can equal it.
SHARED = "+shared"


class Role(StrEnum):
    OWNER = "owner"
    USER = "user"
    GUEST = "guest"


def outranks(was: Role, now: Role | None) -> bool:
    ranks = [None, Role.GUEST, Role.USER, Role.OWNER]
    return ranks.index(was) > ranks.index(now)


class Person(Struct, frozen=True, omit_defaults=True):
    platform: str
    id: str
    name: str = ""  # Chosen by the person: for display, never for a decision.
    roles: tuple[str, ...] = ()  # The platform's role ids, in the chat where they spoke.
    is_bot: bool = False

    @property
    def key(self) -> str:
        """How config and the audit log name this person, such as `telegram:1001`."""
        return f"{self.platform}:{self.id}"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.key})" if self.name else self.key


class Chat(Struct, frozen=True, omit_defaults=True):
    platform: str
    id: str  # For a thread or topic, the chat that holds it.
    thread: str = ""

    @property
    def key(self) -> str:
        return ":".join(quote(part, safe="") for part in (self.platform, self.id, self.thread))

    @classmethod
    def direct(cls, platform: str, user: str) -> "Chat":
        """A person's DM. On every platform its id is the person's, whatever the wire calls it."""
        return cls(platform, user)


class Conversation(Struct, frozen=True, omit_defaults=True):
    """One person in one chat: the unit of ordering, grants, YOLO and background commands."""

    chat: Chat
    user: str
    #: The name of the shared thread or channel that this is a part of, if any.
    shared: str = ""

    @property
    def key(self) -> str:
        """A person's part in a shared thread has nothing in common with their separate one."""
        key = f"{self.chat.key}:{quote(self.user, safe='')}"
        return f"{key}@{self.shared}" if self.shared else key

    @classmethod
    def from_key(cls, key: str) -> "Conversation":
        own, _, shared = key.partition("@")
        platform, chat, thread, user = map(unquote, own.split(":"))
        return cls(Chat(platform, chat, thread), user, shared)

    @property
    def history_key(self) -> str:
        """Names what the model is shown, which in a shared thread is the same for everyone."""
        return self.shared or self.key


def history_key_of(key: str) -> str:
    """`Conversation.history_key`, where only `Conversation.key` was kept."""
    return key.rpartition("@")[2]
