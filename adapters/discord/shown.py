"""What a Discord message shows besides its text: files, embeds, stickers, polls and components."""

import re
from typing import Any

from adapters import content
from adapters.content import at, each, lines, word, words
from adapters.discord.api import Json
from core.events import BOT, Attachment, AttachmentKind, Quote, QuoteKind

_VOICE_FLAG = 1 << 13
_PASTE = "message.txt"  # What Discord makes of a paste that is too long for a message.


def quote(kind: QuoteKind, raw: Json, bot: str) -> Quote:
    """Someone's whole message, with whatever it forwards."""
    parts = [raw, *snapshots(raw)]
    text = lines(*(lines(named(word(p, "content"), p), in_words(p)) for p in parts))
    author = raw.get("author")
    name = BOT if at(author, "id") == bot else word(author, "username")
    return Quote(kind, name, text, tuple(file for part in parts for file in files(part)))


def snapshots(raw: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in each(raw, "message_snapshots")]


def named(text: str, raw: Json) -> str:
    """With people's names where the client shows them."""
    names = {word(user, "id"): word(user, "username") for user in each(raw, "mentions")}
    return re.sub(r"<@!?(\d+)>", lambda m: f"@{names[m[1]]}" if names.get(m[1]) else m[0], text)


def in_words(raw: Json) -> str:
    return lines(
        *(f"Sticker: {word(sticker, 'name')}" for sticker in each(raw, "sticker_items")),
        _poll(raw["poll"]) if raw.get("poll") else "",
        *map(_embed, each(raw, "embeds")),
        *(_component(component, 0) for component in each(raw, "components")),
    )


def _poll(poll: Json) -> str:
    votes = {word(c, "id"): at(c, "count") for c in each(poll, "results", "answer_counts")}
    options = (
        (word(answer, "poll_media", "text"), votes.get(word(answer, "answer_id")))
        for answer in each(poll, "answers")
    )
    return content.poll(word(poll, "question", "text"), options)


def _embed(embed: Any) -> str:
    return lines(
        word(embed, "author", "name"),
        content.linked(word(embed, "title"), word(embed, "url")),
        word(embed, "description"),
        *(words(field, "name", "value", between=": ") for field in each(embed, "fields")),
        word(embed, "image", "url"),
        word(embed, "footer", "text"),
    )


def _component(component: Any, depth: int) -> str:
    if depth > content.MAX_DEPTH:
        return content.TOO_DEEP
    own = words(component, "content", "label", "placeholder", "description")
    inner = [*each(component, "components"), *each(component, "items"), at(component, "accessory")]
    return lines(
        content.linked(own, word(component, "url") or word(component, "media", "url")),
        *(_component(child, depth + 1) for child in inner if child),
    )


def files(raw: Json) -> tuple[Attachment, ...]:
    return tuple(_file(file, raw.get("flags", 0)) for file in raw.get("attachments", ()))


def _file(file: Json, flags: int) -> Attachment:
    media_type = file.get("content_type", "").partition(";")[0]
    kind: AttachmentKind = "document"
    if flags & _VOICE_FLAG:
        kind = "voice"
    elif media_type.startswith("image/"):
        kind = "image"
    elif file["filename"] == _PASTE:
        kind = "paste"
    return Attachment(file["url"], file["filename"], kind, media_type, file.get("size", 0))
