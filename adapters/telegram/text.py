"""The words of a Telegram message, whether they come as text, as a caption or as rich blocks."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from adapters.content import at, each
from adapters.telegram import shown
from adapters.telegram.rich import RichReader
from core.events import Attachment


class _Entity(Struct):
    type: str
    offset: int
    length: int
    url: str = ""
    user: Any = None


class _Text(Struct):
    text: str = ""
    entities: tuple[_Entity, ...] = ()
    caption: str = ""
    caption_entities: tuple[_Entity, ...] = ()


class Body(NamedTuple):
    text: str  # Without the bot's name, and with hidden links spelt out.
    files: tuple[Attachment, ...]
    mentions_bot: bool = False
    for_another_bot: bool = False


def read(raw: Any, bot_name: str = "", bot_id: int = 0) -> Body:
    """Name no bot to read someone else's message as it stands."""

    def is_bot(username: str, id: Any = None) -> bool:
        return bool(bot_id) and (id == bot_id or username.lstrip("@").lower() == bot_name.lower())

    plain = msgspec.convert(raw, _Text)
    if not (plain.text or plain.caption):
        rich = RichReader(is_bot)
        text = rich.blocks(each(raw, "rich_message", "blocks")).strip()
        files = (file for holder in (raw, *rich.media) for file in shown.files(holder))
        return Body(text, tuple(files), rich.mentions_bot)
    encoded = (plain.text or plain.caption).encode("utf-16-le", "surrogatepass")

    def between(start: int, end: int) -> str:  # Entities count UTF-16 units.
        return encoded[2 * start : 2 * end].decode("utf-16-le", "replace")

    edits: list[tuple[int, int, str]] = []  # What to put in place of each stretch.
    mentioned = for_another = False
    for entity in plain.entities or plain.caption_entities:
        start, end = entity.offset, entity.offset + entity.length
        words = between(start, end)
        if entity.type == "bot_command" and start == 0 and bot_id:
            command, _, addressee = words.partition("@")
            mentioned, for_another = True, bool(addressee) and not is_bot(addressee)
            edits.append((start, end, command))
        elif is_bot(words if entity.type == "mention" else "", at(entity.user, "id")):
            mentioned = True
            edits.append((start, end + (between(end, end + 1) == " "), ""))
        elif entity.type == "text_link":
            edits.append((end, end, f" ({entity.url})"))
        elif entity.type.endswith("blockquote"):
            for line in words.split("\n"):
                edits.append((start, start, "> "))
                start += len(line.encode("utf-16-le")) // 2 + 1
    pieces: list[str] = []
    done = 0
    for start, end, replacement in sorted(edits):
        pieces += between(done, max(start, done)), replacement
        done = max(end, done)
    text = "".join(pieces) + between(done, len(encoded))
    # A space at either end may be where a paste was cut.
    return Body(text.strip() if mentioned else text, shown.files(raw), mentioned, for_another)
