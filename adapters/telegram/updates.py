"""Telegram's updates as events. Only the fields that are used are read."""

import time
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import msgspec
import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from adapters.content import at, lines, word
from adapters.splitting import units
from adapters.telegram import shown, text
from adapters.telegram.markup import MAX_TEXT
from core.events import BOT, Event, Message, Piece, Press, Quote, QuoteKind
from core.people import Chat, Person

PLATFORM = "telegram"
KINDS = ("message", "callback_query")  # Edits are left out, so that none runs twice.
# Anonymous admins, people who post as a channel, and a linked channel's forwards.
SHARED_IDS = frozenset({1087968824, 136817688, 777000})
#: The apps cut a long paste at a break, which may come as early as half of `MAX_TEXT`.
CUT_FROM = 2000
_STORY = "(a story, which bots cannot see)"

log = structlog.get_logger()


class User(Struct):
    id: int
    is_bot: bool = False
    first_name: str = ""
    last_name: str = ""
    username: str = ""
    can_read_all_group_messages: bool = False


class _Chat(Struct):
    id: int


class _Message(Struct):
    message_id: int
    chat: _Chat
    date: int
    sender: User | None = field(default=None, name="from")
    sender_chat: Any = None
    message_thread_id: int = 0
    is_topic_message: bool = False
    media_group_id: str = ""


class _Query(Struct):
    id: str
    sender: User = field(name="from")
    message: _Message
    data: str


class _Update(Struct):
    update_id: int
    message: dict[str, Any] | None = None
    callback_query: _Query | None = None


class _Ignored(Exception):
    """Its text is the reason, and holds nothing that a person wrote."""


def translate(updates: Iterable[object], me: User) -> list[Event]:
    """The events among `updates`. Each of the others is logged with the reason."""
    events: list[Event] = []
    for update in updates:
        try:
            events.append(_event(msgspec.convert(update, _Update), me))
        except (_Ignored, msgspec.ValidationError, UnicodeError) as error:
            reason = str(error) if isinstance(error, _Ignored) else f"unreadable: {error}"
            log.info("update ignored", platform=PLATFORM, reason=reason)
    for index, (event, following) in enumerate(pairwise(events)):
        # A comment is not waited on, so it joins its forwards only if they have come with it.
        if isinstance(event, Message) and not event.piece and _is_forward_of(event, following):
            events[index] = replace(event, piece="comment")
    return events


def _is_forward_of(comment: Message, event: Event) -> bool:
    together = event.conversation == comment.conversation and event.sent_at - comment.sent_at <= 1
    return together and isinstance(event, Message) and event.piece == "forward"


def query_id(press: Press) -> str:
    return press.key.partition(":press:")[2]


def _event(update: _Update, me: User) -> Event:
    if query := update.callback_query:
        return Press(
            key=f"{me.id}:press:{query.id}",
            chat=_chat(query.message),
            sender=_person(query.sender),
            sent_at=time.time(),  # Telegram does not say, but drops a press within minutes.
            message_id=str(query.message.message_id),
            data=query.data,
        )
    if update.message:
        return _message(f"{me.id}:{update.update_id}", update.message, me)
    raise _Ignored("not a new message or a press")


def _message(key: str, raw: dict[str, Any], me: User) -> Message:
    message = msgspec.convert(raw, _Message)
    if message.sender is None or message.sender_chat is not None:
        raise _Ignored("sent in the name of a chat, so the person is unknown")
    sender, things = _person(message.sender), shown.in_words(raw)
    parent = raw.get("reply_to_message")
    if at(parent, "forum_topic_created") is not None:  # How Telegram says "in this topic".
        parent = None
    if "forward_origin" in raw or "via_bot" in raw:
        author = shown.origin_of(raw.get("forward_origin")) or shown.name_of(raw.get("via_bot"))
        body, held = text.Body("", ()), [_quote("forward", author, raw)]
    else:
        body = text.read(raw, me.username, me.id)
        held = [Quote("shared", text=things)] if things else []
    if body.for_another_bot:
        raise _Ignored("a command for another bot")
    readable = body.text or body.files or any(each.text or each.attachments for each in held)
    if not readable and shown.is_notice(raw):
        raise _Ignored("a notice from Telegram")
    return Message(
        key=key,
        chat=_chat(message),
        sender=sender,
        sent_at=message.date,
        text=body.text,
        mentions_bot=body.mentions_bot,
        replies_to_bot=at(parent, "from", "id") == me.id,
        reply_to=word(parent, "message_id"),
        attachments=body.files,
        quotes=(*_answered(raw, parent, me), *held),
        unreadable="" if readable or body.mentions_bot else shown.kind_of(raw),
        piece=_piece(raw),
        album=message.media_group_id,
    )


def _answered(raw: dict[str, Any], parent: Any, me: User) -> list[Quote]:
    """The message that this one replies to, here or in another chat, and the part picked out."""
    quotes, author = [], ""
    if parent:
        author = shown.name_of(at(parent, "sender_chat") or at(parent, "from"))
        if origin := shown.origin_of(at(parent, "forward_origin")):
            author = f"{author}, forwarding {origin}"
        author = BOT if at(parent, "from", "id") == me.id else author
        quotes.append(_quote("reply", author, parent))
    elif outside := raw.get("external_reply"):  # Its text comes only as the excerpt.
        author = shown.origin_of(at(outside, "origin"))
        whole = _quote("reply", author, outside)
        quotes += [whole] if whole.text or whole.attachments or "quote" not in raw else []
    elif story := raw.get("reply_to_story"):
        quotes.append(Quote("reply", shown.name_of(at(story, "chat")), _STORY))
    if excerpt := word(raw, "quote", "text") or shown.item_answered(raw):
        quotes.append(Quote("excerpt", author, excerpt))
    return quotes


def _quote(kind: QuoteKind, author: str, raw: Any) -> Quote:
    try:
        body = text.read(raw)
    except msgspec.ValidationError:
        return Quote(kind, author)
    return Quote(kind, author, lines(body.text, shown.in_words(raw)), body.files)


def _piece(raw: dict[str, Any]) -> Piece:
    if "forward_origin" in raw:
        return "forward"
    if "media_group_id" in raw:
        return "album"
    length = units(word(raw, "text"))
    return "cut at the limit" if length >= MAX_TEXT else "cut" if length >= CUT_FROM else ""


def _chat(message: _Message) -> Chat:
    # Outside topics, `message_thread_id` names a chain of replies, which cannot be sent to.
    thread = message.message_thread_id if message.is_topic_message else 0
    return Chat(PLATFORM, str(message.chat.id), str(thread or ""))


def _person(user: User) -> Person:
    if user.id in SHARED_IDS:
        raise _Ignored("sent under an id that many people share")
    name = f"{user.first_name} {user.last_name}".strip()
    return Person(PLATFORM, str(user.id), name, is_bot=user.is_bot)
