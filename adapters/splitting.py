"""Cutting a reply into parts that each fit one message."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from core.replies import Block, Reply

_FENCE = re.compile(r"([ \t>]{0,24}(?:(?:[-*+]|\d{1,3}[.)]) )?)(`{3,16}(?!.*`)|~{3,16})(.*)")
_LANGUAGE_UNITS = 24
_BOUNDARIES = ("\n\n", "\n", " ")


class _Fence(NamedTuple):
    """A Markdown code fence that is still open."""

    margin: str  # What the enclosing lists and quotes put before each line.
    mark: str
    language: str


class _Place(NamedTuple):
    block: int
    offset: int = 0
    fence: _Fence | None = None


def units(text: str) -> int:
    """The length in UTF-16 units, which is how the platforms count."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip(text: str, limit: int) -> str:
    """The longest start of `text` that has at most `limit` UTF-16 units."""
    text = text[: max(limit, 0)]
    while (excess := units(text) - limit) > 0 and text:
        text = text[: -((excess + 1) // 2)]
    return text


def split(reply: Reply, limit: int, measure: Callable[[Reply], int] | None = None) -> list[Reply]:
    """One or more parts, each with at most `limit` units of `text`.

    `measure` gives a part's size once the platform has rendered it, which must fit `limit` too.
    The pieces of a `code` or `plain` block add up to it exactly, so a part may be all whitespace.
    A file gets a part to itself. The last part has the buttons. When text is appended to the
    reply, only its last part changes, provided that more text never measures less.
    """
    return list(parts(reply, limit, measure))


def parts(
    reply: Reply, limit: int, measure: Callable[[Reply], int] | None = None
) -> Iterator[Reply]:
    """As `split`, cutting each part only when it is asked for."""

    def fits(blocks: tuple[Block, ...]) -> bool:
        part = Reply(blocks)
        return units(part.text) <= limit and (measure is None or measure(part) <= limit)

    last: tuple[Block, ...] = ()
    place = _Place(0)
    budget = limit
    while place.block < len(reply.blocks):
        refused = limit
        while True:
            blocks, after = _take(reply.blocks, place, budget, _BOUNDARIES)
            # The brim is measured too, or a boundary that arrives later could move this cut.
            brim = _take(reply.blocks, place, budget, ())[0] if measure else blocks
            if budget <= 2 or (fits(brim) and (brim == blocks or fits(blocks))):
                break
            refused, budget = budget, budget * 3 // 4
        place = after
        if reply.buttons and place.block == len(reply.blocks):
            last = blocks
        else:
            yield Reply(blocks)
        budget = refused  # Dense text tends to go on, and measuring it is costly.
    if reply.file:
        yield Reply(file=reply.file)
    if reply.buttons or not (reply.blocks or reply.file):
        yield Reply(last, reply.buttons)


def without_blanks(parts: Iterator[Reply], is_blank: Callable[[Reply], bool]) -> Iterator[Reply]:
    """For a platform that refuses an empty message. If all are blank, the first is kept."""
    blank, shown = [], False
    for part in parts:
        if part.buttons or part.file or not is_blank(part):
            shown = True
            yield part
        else:
            blank.append(part)
    if not shown:
        yield blank[0]


def _take(
    blocks: tuple[Block, ...], place: _Place, budget: int, boundaries: tuple[str, ...]
) -> tuple[tuple[Block, ...], _Place]:
    """Fill one part from `place`, and say where the next begins."""
    taken: list[Block] = []
    room = budget
    while place.block < len(blocks) and room > 0:
        block = blocks[place.block]
        text, after = _piece(block, place, room, boundaries)
        whole = after.block > place.block and units(text) <= room
        # A command is easier to judge in one piece, so code is cut only if it fills a part.
        if taken and not whole and (block.kind == "code" or room < budget // 4):
            break
        taken.append(Block(block.kind, text))
        room -= units(text) + 1
        place = after
        if not whole:
            break
    return tuple(taken), place


def _piece(
    block: Block, place: _Place, room: int, boundaries: tuple[str, ...]
) -> tuple[str, _Place]:
    """As much of one block as `room` holds, from `place`."""
    window = block.text[place.offset : place.offset + room + 1]
    if not place.offset and units(window) <= room:
        return window, _Place(place.block + 1)
    reserve = 0
    while True:
        text = cut = _cut(window, room - reserve, boundaries)
        fence = None
        if block.kind == "markdown":
            text, fence = _mend(cut, place.fence)
        if units(text) <= room or len(cut) <= 1:
            break
        reserve = max(reserve + 1, units(text) - units(cut))
    offset = place.offset + len(cut)
    if offset == len(block.text):
        return text, _Place(place.block + 1)
    return text, _Place(place.block, offset, fence)


def _cut(window: str, room: int, boundaries: tuple[str, ...]) -> str:
    """End at the first kind of boundary that wastes no more than half of the room."""
    head = clip(window, room) or window[:1]
    if len(head) < len(window):
        for boundary in boundaries:
            if (found := head.rfind(boundary, len(head) // 2)) >= 0:
                return head[: found + len(boundary)]
    return head


def _mend(text: str, carried: _Fence | None) -> tuple[str, _Fence | None]:
    """Reopen the fence that the part before left open, and close the one that this part does."""
    if not carried and "```" not in text and "~~~" not in text:
        return text, None
    fence = carried
    lines = [carried.mark + carried.language] if carried else []
    for line in text.removesuffix("\n").split("\n"):
        if carried and fence is carried:  # Its list or quote stayed behind.
            line = line.removeprefix(carried.margin)
        lines.append(line)
        if found := _FENCE.match(line):
            margin, mark, rest = found.groups()
            if fence is None:
                language = clip(rest.strip(), _LANGUAGE_UNITS)
                fence = _Fence(re.sub(r"[^>\t]", " ", margin), mark, language)
            elif mark.startswith(fence.mark) and not rest.strip() and _closes(margin, fence):
                fence = None
    if fence:
        lines.append(fence.mark if fence is carried else fence.margin + fence.mark)
    return "\n".join(lines), fence


def _closes(margin: str, fence: _Fence) -> bool:
    """A fence that is indented further, or quoted, is only a line of the code."""
    extra = margin.removeprefix(fence.margin)
    return len(margin) < len(fence.margin) + 4 and not extra.strip()
