"""Finding a passage in a text, whatever the line ends, in a small multiple of the text's memory."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from core.textfiles import blocks

_LINE_END = re.compile(r"\r\n|\r|\n")


def find(
    raw: str, old: str, ignored: str, *, whole_lines: bool, overlapping: bool
) -> Iterator[tuple[int, int]]:
    """Where `old` is, whatever the line ends, and whatever `ignored` characters precede them."""
    plain = _Plain(raw, ignored)
    cut = max(old.rfind("\n"), old.rfind("\r")) + 1
    text, wanted = plain.text, _Plain(old[:cut], ignored).text + old[cut:]
    length, start = len(wanted), 0
    if whole_lines:  # Both gain a line end in front, so a match is found at the same index.
        start, after = int(text.startswith("\ufeff")), "\n" if old[cut:] else ""
        text, wanted = "".join(("\n" * (start + 1), text[start:], after)), f"\n{wanted}{after}"
    while (at := text.find(wanted, start)) >= 0:
        yield plain.in_raw(at), plain.in_raw(at + length)
        start = at + (1 if overlapping else length)


class _Plain:
    """A text with `\\n` line ends and nothing `ignored` before them, and the way back from it."""

    def __init__(self, raw: str, ignored: str) -> None:
        self._raw, self._ignored = raw, ignored
        self._raw_starts, pieces = [0], []
        self._in_hand = -1, [0], [0]  # One block's number, and where its lines start in each text.
        if ignored or "\r" in raw:
            for block in blocks(raw):
                self._raw_starts.append(self._raw_starts[-1] + len(block))
                pieces.append("\n".join(self._lines(block)))
        self._starts = [0, *accumulate(map(len, pieces))]
        self.text = "".join(pieces) if pieces else raw

    def in_raw(self, at: int) -> int:
        if len(self._starts) == 1:
            return at
        number = min(bisect_right(self._starts, at), len(self._starts) - 1) - 1
        if number != self._in_hand[0]:
            begin, end = self._raw_starts[number : number + 2]
            lengths = (len(line) + 1 for line in self._lines(self._raw[begin:end])[:-1])
            ends = (each.end() for each in _LINE_END.finditer(self._raw, begin, end))
            starts = list(accumulate(lengths, initial=self._starts[number]))
            self._in_hand = number, starts, [begin, *ends]
        _, starts, raw_starts = self._in_hand
        line = bisect_right(starts, at) - 1
        return raw_starts[line] + at - starts[line]

    def _lines(self, block: str) -> list[str]:
        lines = block.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if any(each in block for each in self._ignored):
            return [line.rstrip(self._ignored) for line in lines]
        return lines
