"""What a Telegram message holds besides its text: files, and things such as polls and places."""

import re
from collections.abc import Callable
from typing import Any

from adapters import content
from adapters.content import at, each, lines, word, words
from core.events import Attachment

#: The fields that say how a message was sent, and not what it holds.
_ENVELOPE = re.compile(
    r"message_id|message_thread_id|date|chat|from|via_bot|quote|external_reply|receiver_user"
    r"|(sender|forward|reply|is|has|guest|business|show|link_preview)_.*|.*_(id|topic|signature)"
    r"|paid_star_count|suggested_post_info|edit_date|(caption_)?entities|text|caption"
)
#: Service notices. Telegram names most for what happened, so new ones are known too.
_NOTICE = re.compile(
    r".*_(added|removed|joined|left|changed|created|edited|closed|reopened|(un)?hidden|deleted|set"
    r"|shared|sent|done|started|ended|scheduled|invited|completed|triggered|allowed|payment)"
    r"|(new|left|delete)_chat_.*|migrate_.*|suggested_post_(?!info).*|pinned_message"
    r"|(unique_)?gift|connected_website|passport_data|web_app_data"
)


def is_notice(raw: dict[str, Any]) -> bool:
    return any(map(_NOTICE.fullmatch, raw))


def kind_of(raw: dict[str, Any]) -> str:
    """Telegram's name for what a message holds."""
    return next((name for name in raw if not _ENVELOPE.fullmatch(name)), "unknown")


def name_of(who: Any) -> str:
    """Of a person or a chat."""
    name = words(who, "first_name", "last_name", "title", between=" ")
    return name or word(who, "username")


def origin_of(origin: Any) -> str:
    who = at(origin, "sender_user") or at(origin, "sender_chat") or at(origin, "chat")
    return name_of(who) or word(origin, "sender_user_name")


def _poll(poll: Any) -> str:
    options = ((word(o, "text"), at(o, "voter_count")) for o in each(poll, "options"))
    more = words(poll, "description", "explanation", between="\n")
    return lines(content.poll(word(poll, "question"), options), more)


def _checklist(checklist: Any) -> str:
    tasks = (
        f"- [{'x' if at(task, 'completion_date') else ' '}] {word(task, 'text')}"
        for task in each(checklist, "tasks")
    )
    return lines(f"Checklist: {word(checklist, 'title')}", *tasks)


def _invoice(invoice: Any) -> str:
    amount = words(invoice, "total_amount", "currency", between=" ")
    return f"Invoice: {words(invoice, 'title', 'description')} ({amount}, in its smallest units)"


def _giveaway(giveaway: Any) -> str:
    return f"Giveaway for {word(giveaway, 'winner_count')}: {word(giveaway, 'prize_description')}"


_WORDS: dict[str, Callable[[Any], str]] = {
    "venue": lambda v: lines(
        f"Venue: {words(v, 'title', 'address')}", content.location(at(v, "location"))
    ),  # Ahead of `location`, which a venue's message also has.
    "location": content.location,
    "contact": lambda c: lines(
        f"Contact: {name_of(c)}, {word(c, 'phone_number')}", word(c, "vcard")
    ),
    "poll": _poll,
    "checklist": _checklist,
    "sticker": lambda s: f"Sticker: {words(s, 'emoji', 'set_name')}",
    "dice": lambda d: f"Dice: {word(d, 'emoji')} shows {word(d, 'value')}",
    "game": lambda g: f"Game: {words(g, 'title', 'description', 'text')}",
    "invoice": _invoice,
    "giveaway": _giveaway,
    "giveaway_winners": _giveaway,
}


def in_words(raw: Any) -> str:
    return next((say(raw[name]) for name, say in _WORDS.items() if at(raw, name)), "")


def item_answered(raw: dict[str, Any]) -> str:
    """The one task or option that a reply to a checklist or a poll is about."""
    parent = raw.get("reply_to_message")
    for items, key, wanted in (
        (each(parent, "checklist", "tasks"), "id", raw.get("reply_to_checklist_task_id")),
        (each(parent, "poll", "options"), "persistent_id", raw.get("reply_to_poll_option_id")),
    ):
        for item in items:
            if wanted is not None and at(item, key) == wanted:
                return word(item, "text")
    return ""


def files(raw: Any) -> tuple[Attachment, ...]:
    """Of a message, or of one block of a rich message."""
    if sizes := each(raw, "photo") or each(raw, "live_photo", "photo"):  # Smallest first.
        return (_file(sizes[-1], "photo.jpg", "image/jpeg"),)
    if voice := at(raw, "voice") or at(raw, "voice_note"):
        return (_file(voice, "voice.ogg", "audio/ogg", is_voice=True),)
    for name in ("document", "audio", "video", "video_note", "animation"):
        if file := at(raw, name):
            return (_file(file, "file" if name in ("document", "audio") else "video.mp4"),)
    return ()


def _file(file: Any, name: str, media_type: str = "", is_voice: bool = False) -> Attachment:
    media_type, size = word(file, "mime_type") or media_type, at(file, "file_size")
    return Attachment(
        word(file, "file_id"),
        word(file, "file_name") or name,
        "voice" if is_voice else "image" if media_type.startswith("image/") else "document",
        media_type,
        size if isinstance(size, int) else 0,
    )
