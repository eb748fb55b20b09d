"""Any history, made into one that servers accept.

What becomes of an entry depends only on the entries before it. So a history that has grown is sent
with the same beginning, which keeps the provider's cache and Claude's thinking valid.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Set

from msgspec.structs import replace

from agent.models.base import Entry, ToolCall
from agent.models.quirks import Quirk

IMAGE_NOTE = "[An image was left out here, because this model could not take it.]"
NO_RESULT = "No result was recorded for this call."
NO_REPLY = Entry("assistant", "(No reply.)")
GO_ON = Entry("user", "(continue)")
CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)  # What nearly every provider accepts.
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)


def paired(entries: Iterable[Entry], quirks: Set[Quirk]) -> Iterator[Entry]:
    """Nothing blank, no id twice, and one result right after each call."""
    taken: set[str] = set()
    unanswered: dict[str, str] = {}  # From the id that is sent to the one that is stored.
    for entry in entries:
        if entry.images and Quirk.NO_IMAGES in quirks:
            entry = replace(entry, text=f"{entry.text}\n{IMAGE_NOTE}".strip(), images=())
        if Quirk.NO_THINKING in quirks:
            entry = entry.without_thinking()
        if entry.role == "tool":
            if id := next((id for id, own in unanswered.items() if own == entry.call_id), None):
                del unanswered[id]
                yield entry if id == entry.call_id else replace(entry, call_id=id)
        elif entry.calls or entry.images or (entry.text and not entry.text.isspace()):
            yield from (Entry("tool", NO_RESULT, call_id=id) for id in unanswered)
            calls = tuple(_portable(call, taken, Quirk.SHORT_IDS in quirks) for call in entry.calls)
            unanswered = {sent.id: own.id for sent, own in zip(calls, entry.calls, strict=True)}
            yield entry if calls == entry.calls else replace(entry, calls=calls)
    yield from (Entry("tool", NO_RESULT, call_id=id) for id in unanswered)


def _portable(call: ToolCall, taken: set[str], short: bool) -> ToolCall:
    """A call may come from another provider or from no model, and may name no real tool."""
    id = call.id
    while id in taken or not (_SHORT_ID if short else CALL_ID).fullmatch(id):
        digest = hashlib.sha256(ascii((id, len(taken))).encode()).hexdigest()
        id = digest[:9] if short else f"call_{digest[:24]}"
    taken.add(id)
    return ToolCall(id, _NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed", call.arguments)


def alternating(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The user and the assistant in turn. As in chat templates, calls and results do not count."""
    owed = False  # The user has spoken, and has had no answer in words.
    for entry in entries:
        if entry.role == "user":
            if owed:
                yield NO_REPLY
            owed = True
        elif entry.role == "assistant":
            if not owed:
                yield GO_ON
            owed = bool(entry.calls)
        yield entry
    if not owed:
        yield GO_ON
