"""A command's output, in bounded memory and without terminal controls."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from core import controls
from core.config.schema import Config
from core.redaction import mask

HEAD = 12_000  # Characters kept from the start,
TAIL = 18_000  # and from the end.
#: Kept beyond both until secrets are masked, since half a secret would not be recognised.
MARGIN = 8192
_BYTES_PER_CHARACTER = 4
_AROUND_A_MATCH = 500  # Characters shown on either side, if its line is longer.


class Output:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.size = 0
        self._stripper = controls.Stripper()
        self._stripped_size = 0
        self._head = bytearray()
        self._tail = bytearray()
        self._text: str | None = None  # Masking is slow where secrets are dense.
        self._wanted: dict[asyncio.Future[str], str] = {}

    def add(self, piece: bytes) -> None:
        self.size, self._text = self.size + len(piece), None
        piece = self._stripper.feed(piece)
        if self._wanted:
            self._look_in(piece)
        self._stripped_size += len(piece)
        room = (HEAD + MARGIN) * _BYTES_PER_CHARACTER - len(self._head)
        self._head += piece[:room]
        self._tail += piece[room:]
        del self._tail[: -(TAIL + MARGIN) * _BYTES_PER_CHARACTER]

    def text(self) -> str:
        """Masked, with the middle left out if it is long."""
        if self._text is None:
            self._text = self._shown()
        return self._text

    def _shown(self) -> str:
        if self._stripped_size == len(self._head) + len(self._tail):
            head = tail = self._settled(self._masked(self._head + self._tail))
            if len(head) <= HEAD + TAIL:
                return head
        else:
            head = self._settled(self._masked(self._head)[:-MARGIN])
            tail = self._settled(self._masked(self._tail)[MARGIN:])
        gap = f"[... the middle of {self.size:,} bytes of output is left out ...]"
        return f"{head[:HEAD]}\n{gap}\n{tail[-TAIL:]}"

    @contextmanager
    def watching(self, text: str) -> Iterator[asyncio.Future[str]]:
        """Gives the first line that holds `text`, already printed or to come. None holds ""."""
        found: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        if text and (line := _line_with(text, self.text())):
            found.set_result(line)
        elif text:
            self._wanted[found] = text
        try:
            yield found
        finally:
            self._wanted.pop(found, None)

    def _look_in(self, piece: bytes) -> None:
        """As it comes, since a flood's middle is not kept. Only masked text can match."""
        back = 2 * MARGIN
        recent = (self._head[-back:] + self._tail[-back:])[-back:] + piece
        for found, text in list(self._wanted.items()):
            if text.encode() not in recent:
                continue
            # What was cut from its start may have been half of a secret.
            start = len(self._masked(recent[:MARGIN])) if self._stripped_size > back else 0
            each_state = self._masked(recent)[start:].replace("\r", "\n")
            if line := _line_with(text, self._settled(each_state)):
                found.set_result(line)
                del self._wanted[found]

    def _masked(self, data: bytearray) -> str:
        return controls.masked(controls.decoded(data), self._mask)

    def _settled(self, text: str) -> str:
        return controls.settled(text, self._mask)

    def _mask(self, text: str) -> str:
        return mask(text, self._config)


def _line_with(text: str, output: str) -> str:
    before, found, after = output.partition(text)
    start, end = before.rpartition("\n")[2], after.partition("\n")[0]
    return found and start[-_AROUND_A_MATCH:] + found + end[:_AROUND_A_MATCH]
