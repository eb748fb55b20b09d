"""A command's output, in bounded memory."""

from core.config.schema import Config
from core.redaction import mask

HEAD = 12_000  # Characters kept from the start,
TAIL = 18_000  # and from the end.
#: Kept beyond both until secrets are masked, since half a secret would not be recognised.
MARGIN = 8192
_BYTES_PER_CHARACTER = 4


class Output:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.size = 0
        self._head = bytearray()
        self._tail = bytearray()

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        room = (HEAD + MARGIN) * _BYTES_PER_CHARACTER - len(self._head)
        self._head += piece[:room]
        self._tail += piece[room:]
        del self._tail[: -(TAIL + MARGIN) * _BYTES_PER_CHARACTER]

    def text(self) -> str:
        """Masked, with the middle left out if it is long."""
        if self.size == len(self._head) + len(self._tail):
            head = tail = self._masked(self._head + self._tail)
            if len(head) <= HEAD + TAIL:
                return head
        else:
            head, tail = self._masked(self._head)[:-MARGIN], self._masked(self._tail)[MARGIN:]
        gap = f"[... the middle of {self.size:,} bytes of output is left out ...]"
        return f"{head[:HEAD]}\n{gap}\n{tail[-TAIL:]}"

    def _masked(self, data: bytearray) -> str:
        return mask(data.decode(errors="replace").replace("\0", "\ufffd"), self._config)
