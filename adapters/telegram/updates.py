"""Telegram's updates as events. Only the fields that are used are read."""

import time
from collections.abc import Iterable
from typing import Any

import msgspec
import structlog
from msgspec import Struct, field

from core.events import Attachment, Event, Message, Press
from core.people import Chat, Person

PLATFORM = "telegram"
KINDS = ("message", "callback_query")  # Edits are left out, so that none runs twice.
# Anonymous admins, people who post as a channel, and a linked channel's forwards.
SHARED_IDS = frozenset({1087968824, 136817688, 777000})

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


class _Entity(Struct):
    type: str
    offset: int
    length: int
    url: str = ""
    user: User | None = None


class _Media(Struct):
    file_id: str
    file_name: str = ""
    mime_type: str = ""
    file_size: int = 0


class _Quote(Struct):
    text: str = ""


class _Message(Struct):
    message_id: int
    chat: _Chat
    date: int
    sender: User | None = field(default=None, name="from")
    sender_chat: Any = None
    message_thread_id: int = 0
    is_topic_message: bool = False
    forum_topic_created: Any = None
    forward_origin: Any = None
    via_bot: Any = None
    reply_to_message: "_Message | None" = None
    quote: _Quote | None = None
    text: str = ""
    entities: tuple[_Entity, ...] = ()
    caption: str = ""
    caption_entities: tuple[_Entity, ...] = ()
    photo: tuple[_Media, ...] = ()
    voice: _Media | None = None
    document: _Media | None = None
    audio: _Media | None = None
    video: _Media | None = None
    video_note: _Media | None = None


class _Query(Struct):
    id: str
    sender: User = field(name="from")
    message: _Message
    data: str


class _Update(Struct):
    update_id: int
    message: _Message | None = None
    callback_query: _Query | None = None


class _Ignored(Exception):
    """Its text is the reason, and holds nothing that a person wrote."""


def translate(updates: Iterable[object], me: User) -> list[Event]:
    """The events among `updates`. Each of the others is logged with the reason."""
    events = []
    for update in updates:
        try:
            events.append(_event(msgspec.convert(update, _Update), me))
        except (_Ignored, msgspec.ValidationError, UnicodeError) as error:
            reason = str(error) if isinstance(error, _Ignored) else f"unreadable: {error}"
            log.info("update ignored", platform=PLATFORM, reason=reason)
    return events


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


def _message(key: str, message: _Message, me: User) -> Message:
    if message.sender is None or message.sender_chat is not None:
        raise _Ignored("sent in the name of a chat, so the person is unknown")
    sender = _person(message.sender)
    parent = message.reply_to_message
    if parent and parent.forum_topic_created is not None:  # How Telegram says "in this topic".
        parent = None
    to_bot = bool(parent and parent.sender and parent.sender.id == me.id)
    text, mentioned, quoted = "", False, ""
    if message.forward_origin is not None or message.via_bot is not None:
        quoted = message.text or message.caption
    else:
        text, mentioned = _own_words(message, me)
        if message.quote:
            quoted = message.quote.text
        elif parent and not to_bot:
            quoted = parent.text or parent.caption
    attachments = _attachments(message)
    if not (text or mentioned or quoted or attachments):
        raise _Ignored("no text and no file")
    return Message(
        key=key,
        chat=_chat(message),
        sender=sender,
        sent_at=message.date,
        text=text,
        mentions_bot=mentioned,
        replies_to_bot=to_bot,
        reply_to=str(parent.message_id) if parent else "",
        quoted=quoted,
        attachments=attachments,
    )


def _own_words(message: _Message, me: User) -> tuple[str, bool]:
    """The text without the bot's name and with hidden links spelt out; whether it is for us."""
    encoded = (message.text or message.caption).encode("utf-16-le", "surrogatepass")

    def between(start: int, end: int) -> str:  # Entities count UTF-16 units.
        return encoded[2 * start : 2 * end].decode("utf-16-le", "replace")

    handle = f"@{me.username}".lower()
    pieces: list[str] = []
    done, mentioned = 0, False
    for entity in message.entities or message.caption_entities:
        if entity.offset < done:
            continue
        end = entity.offset + entity.length
        words = between(entity.offset, end)
        if entity.type == "bot_command" and entity.offset == 0:
            words, at, addressee = words.partition("@")
            if at and f"@{addressee.lower()}" != handle:
                raise _Ignored("a command for another bot")
            mentioned = True
        elif (entity.type == "mention" and words.lower() == handle) or (
            entity.user and entity.user.id == me.id
        ):
            words, mentioned = "", True
            end += between(end, end + 1) == " "
        elif entity.type == "text_link":
            words = f"{words} ({entity.url})"
        else:
            continue
        pieces += between(done, entity.offset), words
        done = end
    return ("".join(pieces) + between(done, len(encoded))).strip(), mentioned


def _attachments(message: _Message) -> tuple[Attachment, ...]:
    if message.photo:
        photo = message.photo[-1]  # The sizes come smallest first.
        return (Attachment(photo.file_id, "photo.jpg", "image", "image/jpeg", photo.file_size),)
    if voice := message.voice:
        media_type = voice.mime_type or "audio/ogg"
        return (Attachment(voice.file_id, "voice.ogg", "voice", media_type, voice.file_size),)
    video = message.video or message.video_note
    if file := message.document or message.audio or video:
        name = file.file_name or ("video.mp4" if video else "file")
        image = file.mime_type.startswith("image/")
        return (
            Attachment(
                file.file_id, name, "image" if image else "document", file.mime_type, file.file_size
            ),
        )
    return ()


def _chat(message: _Message) -> Chat:
    # Outside topics, `message_thread_id` names a chain of replies, which cannot be sent to.
    thread = message.message_thread_id if message.is_topic_message else 0
    return Chat(PLATFORM, str(message.chat.id), str(thread or ""))


def _person(user: User) -> Person:
    if user.id in SHARED_IDS:
        raise _Ignored("sent under an id that many people share")
    name = f"{user.first_name} {user.last_name}".strip()
    return Person(PLATFORM, str(user.id), name, is_bot=user.is_bot)
