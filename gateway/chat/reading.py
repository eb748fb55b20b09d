"""A chat message as the model is given it: the person's own words, then all that they point at."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from agent.base import Prompt
from agent.instructions import untrusted
from core.events import Attachment, Quote
from core.visible import visible_line
from gateway.chat.attachments import Attachments
from gateway.chat.invocation import Invocation
from gateway.chat.surroundings import Surroundings

#: Of all that one message quotes, forwards and links to.
MAX_QUOTED = 100_000
#: Of each message that is shown from a thread, apart from the first.
MAX_EARLIER_CHARS = 2000

_HEADINGS = {
    "reply": "The user is replying to this message",
    "excerpt": "The user is replying to this part of a message",
    "forward": "The user forwarded this",
    "link": "The user linked to this message",
    "shared": "The user's message also shows this",
    "opening": "This thread begins with this message",
    "earlier": "These messages came earlier in this thread, and you have not seen them",
}
_QUOTED_LINES = re.compile(r"^>>> (?s:.*)|^>.*", re.MULTILINE)


class Reading:
    def __init__(self, attachments: Attachments, surroundings: Surroundings) -> None:
        self._attachments, self._surroundings = attachments, surroundings

    async def prompt(self, call: Invocation) -> Prompt:
        """Its text is empty if there is nothing to read."""
        message = call.message
        fetched, problems = await self._surroundings.fetch(call)
        quotes = [*message.quotes, *fetched]
        notes, images = await self._attachments.receive(
            call, [*message.attachments, *_files(quotes)]
        )
        context = [*_worded(quotes), *problems, *notes]
        if message.quoted:
            context.insert(0, f"Quoted or forwarded:\n{untrusted(message.quoted)}")
        if message.unreadable:
            context.append(f"[The user also sent what you cannot read: {_what(call)}.]")
        # Or `/retry` would take the context for a shell command.
        pieces = [*context, "!"] if message.text.strip() == "!" else [message.text, *context]
        text = "\n\n".join(filter(None, pieces))
        text = text.encode(errors="replace").decode()  # What is fetched may hold half a character.
        await self._surroundings.note_seen(call, problems)
        # `@file:` does not count in lines that the person marked as someone else's.
        return Prompt(text, images, typed=_QUOTED_LINES.sub("", message.text))


def nothing_to_read(call: Invocation) -> str:
    readable = "I can read text, photos, documents and voice notes."
    if call.message.unreadable:
        return f"I can't read that kind of message ({_what(call)}). {readable}"
    return f"{readable} What shall I do?"


def _what(call: Invocation) -> str:
    return re.sub(r"[\W_]+", " ", call.message.unreadable[:40])


def _files(quotes: Sequence[Quote]) -> Iterator[Attachment]:
    """Nobody pointed at a thread's files, so only the pictures that open it are fetched."""
    for quote in quotes:
        for file in quote.attachments:
            if quote.kind != "earlier" and (quote.kind != "opening" or file.kind == "image"):
                yield replace(file, quoted=True)


def _worded(quotes: Sequence[Quote]) -> Iterator[str]:
    room = MAX_QUOTED
    for kind, group in groupby(quotes, lambda quote: quote.kind):
        entries = []
        for quote in group:
            entry = _entry(quote)
            limit = max(min(room, MAX_EARLIER_CHARS) if kind == "earlier" else room, 0)
            if len(entry) > limit:
                entry = f"{entry[:limit]}[{len(entry) - limit:,} more characters are left out.]"
            room -= len(entry)
            entries.append(entry)
        yield f"[{_HEADINGS[kind]}:]\n" + untrusted("\n".join(entries))


def _entry(quote: Quote) -> str:
    """Later lines are indented, so that none can pass for another person's message."""
    files = (f"(a file: {visible_line(each.name)})" for each in quote.attachments)
    text = "\n".join(filter(None, (quote.text, *files))) or "(Its content is not available.)"
    author = f"{visible_line(quote.author[:100])}: " if quote.author else ""
    return author + "\n  ".join(text.splitlines())
