"""Taking secrets out of an answer as it streams by. No I/O."""

import base64
import html
import json
import zlib
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from sandbox.network.streams import PIECE
from sandbox.network.url_guard import UrlBlocked


class Mask:
    """Stars take a secret's place byte for byte, so every stated length stays true."""

    def __init__(self, values: Iterable[str]) -> None:
        spellings = {spelling.lower() for value in values for spelling in _spellings(value)}
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        lower = data.lower()
        masked = bytearray(data)
        for spelling in self._spellings:
            at = lower.find(spelling)
            while at >= 0:
                masked[at : at + len(spelling)] = b"*" * len(spelling)
                at = lower.find(spelling, at + len(spelling))
        return bytes(masked)

    def feed(self, data: bytes) -> bytes:
        """All but the end, where a secret may have begun.

        How much is held does not depend on the secret, or it could be guessed a letter at a
        time. No secret has a line break, so streams of lines are not held up.
        """
        data = self.whole(self._held + data)
        longest = len(self._spellings[0]) if self._spellings else 0
        cut = max(len(data) - longest, data.rfind(b"\n") + 1)
        self._held = data[cut:]
        return data[:cut]

    def end(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _spellings(value: str) -> Iterator[bytes]:
    in_json = json.dumps(value)[1:-1]
    texts = (value, quote(value), quote(value, safe=""), quote_plus(value), html.escape(value))
    for text in (*texts, in_json, in_json.replace("/", "\\/"), value.encode().hex()):
        yield text.encode()
    for before in range(3):  # In base64 it reads differently for each length of what precedes it.
        raw = b"\0" * before + value.encode()
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(raw)[(before * 8 + 5) // 6 : len(raw) * 8 // 6]


class Inflater:
    """Undoes a `Content-Encoding`, a bounded piece at a time."""

    def __init__(self, encoding: bytes) -> None:
        self._encoding = encoding
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def pieces(self, data: bytes) -> Iterator[bytes]:
        """Raises `UrlBlocked` for what it cannot read, since that cannot be masked."""
        if self._encoding not in (b"gzip", b"x-gzip", b"deflate"):
            raise _unreadable()
        piece = b""
        while data or len(piece) == PIECE:
            if self._zlib.eof:  # Several may follow each other.
                self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)
            try:
                yield (piece := self._zlib.decompress(data, PIECE))
            except zlib.error:
                raise _unreadable() from None
            data = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail


def _unreadable() -> UrlBlocked:
    return UrlBlocked("network-unreadable", "its answer was compressed in a way that hides secrets")
