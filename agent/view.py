"""Stored rows as the model is sent them. A row looks the same whatever is added after it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agent.arguments import sendable
from agent.history import Row, Transcript
from agent.instructions import with_notes
from agent.models.base import Entry
from agent.prefix import Prefix, notes_of

_STOPPED = "CANCELLED: The turn was stopped before this call finished."
_NO_ANSWER = Entry("assistant", "(That turn was stopped, or failed, before I answered.)")
_SHORTEST = 200


def entries(transcript: Transcript, prefix: Prefix, pending: str = _STOPPED) -> list[Entry]:
    """Each call has its result and each turn its answer. The last calls may lack only `pending`."""
    sent: list[Entry] = []
    if transcript.summary:
        summary = f"[Summary of the earlier conversation]\n{transcript.summary}"
        sent.append(Entry("user", with_notes(summary, [prefix.occasion])))
    unanswered: list[str] = []
    turn = ""
    for row, length in _lengths(transcript.rows, prefix):
        entry = _shown(row, length, prefix)
        if entry.role == "tool":
            del unanswered[:1]
        else:
            sent += [Entry("tool", _STOPPED, call_id=each) for each in unanswered]
            unanswered = [call.id for call in entry.calls]
        if turn and row.turn != turn and entry.role == "user" and sent[-1].role != "assistant":
            sent.append(_NO_ANSWER)
        turn = row.turn
        sent.append(entry)
    return sent + [Entry("tool", pending, call_id=each) for each in unanswered]


def width(text: str) -> int:
    """In bytes, which follow tokens more closely than characters do."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def clip(text: str, length: int) -> str:
    if width(text) <= length:
        return text
    data, half = text.encode(errors="replace"), max(length // 2, 1)
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


def _shown(row: Row, length: int, prefix: Prefix) -> Entry:
    entry = row.entry
    if entry.role == "assistant":
        if entry.thinking and 0 < row.id <= prefix.thinking_after:
            entry = entry.without_thinking()
        if entry.calls:
            entry = replace(entry, calls=tuple(map(sendable, entry.calls)))
        return (
            entry if width(entry.text) <= length else replace(entry, text=clip(entry.text, length))
        )
    notes = [f"{topic} {said}".lstrip() for topic, said in notes_of(prefix, row)]
    return replace(entry, text=with_notes(clip(entry.text, length), notes), notes=())


def _lengths(rows: Sequence[Row], prefix: Prefix) -> Iterator[tuple[Row, int]]:
    """An entry may fill half of the room. The results of one answer share that half."""
    rooms, start, room = sorted(prefix.rooms.items(), reverse=True), 0, 0
    while start < len(rows):
        while rooms and (rooms[-1][0] < rows[start].id or not rows[start].id):
            room = rooms.pop()[1]
        end = start + 1
        while end < len(rows) and rows[start].entry.role == rows[end].entry.role == "tool":
            end += 1
        length = room // 2 if end == start + 1 else _share(rows[start:end], room // 2)
        while start < end:
            yield rows[start], max(length, _SHORTEST)
            start += 1


def _share(group: Sequence[Row], budget: int) -> int:
    """Short results stay whole, and the long ones get equal parts of what they leave."""
    widths = sorted((width(row.entry.text) for row in group), reverse=True)
    while len(widths) > 1 and widths[-1] * len(widths) <= budget:
        budget -= widths.pop()
    return budget // len(widths)
