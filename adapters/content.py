"""What adapters share in putting a platform's content into words."""

from collections.abc import Iterable, Sequence
from typing import Any

from core.events import BOT, Quote

#: Messages shown from a thread, apart from the one that opens it.
MAX_EARLIER = 30
#: Links to other messages that are followed from one message.
MAX_LINKS = 3
#: Levels of blocks within blocks that are read.
MAX_DEPTH = 40
TOO_DEEP = "(nested too deeply to read)"
CLOSED_LINK = Quote("link", text="(It is gone, or not everyone in this chat may read it.)")


def at(value: Any, *path: str) -> Any:
    """What lies at `path`, or None, so that one odd field loses no other."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def each(value: Any, *path: str) -> list[Any]:
    found = at(value, *path)
    return found if isinstance(found, list) else []


def word(value: Any, *path: str) -> str:
    found = at(value, *path)
    return str(found) if isinstance(found, str | int | float) else ""


def words(value: Any, *keys: str, between: str = ", ") -> str:
    return between.join(filter(None, (word(value, key) for key in keys)))


def lines(*pieces: str) -> str:
    return "\n".join(filter(None, pieces))


def quotation(text: str) -> str:
    """Marked so, it is never a command, a yes or a reference to a file."""
    return "\n".join(f"> {line}" for line in text.split("\n"))


def linked(label: str, address: str) -> str:
    return f"{label} ({address})" if label and address and label != address else label or address


def location(place: Any) -> str:
    return f"Location: latitude {word(place, 'latitude')}, longitude {word(place, 'longitude')}"


def poll(question: str, options: Iterable[tuple[str, Any]]) -> str:
    """Each option comes with its votes, where they are known."""
    listed = (f"- {text} (votes: {votes})" if votes else f"- {text}" for text, votes in options)
    return lines(f"Poll: {question}", *listed)


def unseen(run: Sequence[tuple[str, Quote]], asker: str, is_first_look: bool) -> list[Quote]:
    """What to show of a thread's messages, which come oldest first with their authors' ids."""
    if not is_first_look:  # Until someone else speaks, the bot's words answered the asker.
        others = (n for n, (id, quote) in enumerate(run) if id != asker and quote.author != BOT)
        alone = next(others, len(run))
        run = [said for n, said in enumerate(run) if n >= alone or said[1].author != BOT]
    quotes = [quote for _, quote in run[-MAX_EARLIER:]]
    gap = [Quote("earlier", text="(Older messages are left out.)")] * (len(run) > MAX_EARLIER)
    return gap + quotes
