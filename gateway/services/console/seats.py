"""The people and conversations for which the Policy page can try a command."""

from collections.abc import Iterable
from typing import NamedTuple

from adapters.console.adapter import CHAT, OWNER
from approvals.actions import Caller, Surface
from approvals.standing.grants_listing import live_sessions
from core.config.schema import Config
from core.database import Db
from core.people import Conversation, Person
from gateway.access import authorization
from gateway.services.console import names

_TURN = "a turn that has not begun"


class Seat(NamedTuple):
    label: str
    caller: Caller


def seats(db: Db, config: Config, with_yolo: Iterable[str], now: float) -> dict[str, Seat]:
    """By a key that lasts. The console's own is the first.

    Grants and YOLO belong to a conversation. So each person has their direct chat here, and every
    other conversation in which a Session grant or a switch of YOLO makes a difference.
    """
    found: dict[str, Seat] = {}
    taken: set[Conversation] = set()

    def add(key: str, name: str, person: Person, conversation: Conversation) -> None:
        role = authorization.authorize(db, config, person, conversation.chat).role
        if role and key not in found and conversation not in taken:
            caller = Caller(person, role, conversation, Surface.CHAT, _TURN)
            found[key] = Seat(f"{name}, {role}", caller)
            taken.add(conversation)

    add(OWNER.key, "This console's Chat", OWNER, Conversation(CHAT, OWNER.id))
    for listed, _ in authorization.everyone(db, config):
        person, chats = authorization.example_of(listed)
        for chat in chats:
            add(listed.key, names.named(db, listed).label, person, Conversation(chat, person.id))
    granted = (row["conversation"] for row in live_sessions(db, config, now, None))
    for key in dict.fromkeys((*granted, *with_yolo)):
        conversation = Conversation.from_key(key)
        person = Person(conversation.chat.platform, conversation.user)
        label = names.named(db, person).label
        add(key, f"{label} in {names.of_chat(conversation.chat)}", person, conversation)
    return found
