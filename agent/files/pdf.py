"""The text of a PDF, whichever backend holds the file. pypdf reads it, in a sandbox of its own."""

import asyncio
import hashlib
import re
from importlib.util import find_spec
from pathlib import Path

import msgspec

from core.errors import GatehouseError
from sandbox.backends import Backends

MAX_BYTES = 20 * 2**20
MAX_PAGES = 500
MAX_CHARACTERS = 2_000_000
MAX_MEMORY = 512 * 2**20
MAX_AT_ONCE = 2
SECONDS = 30
_GRACE_SECONDS = 15  # For starting, and for a reader that does not stop by itself.
#: Some programs put a few bytes first. A text that only speaks of the header has no object after.
_HEADER = re.compile(rb"\A\s*%PDF-|%PDF-\d\.\d\s+(?:%[^\r\n]*\s+)*\d+ \d+ obj")


class Unreadable(GatehouseError):
    """The text says why, and what to do."""


class _Found(msgspec.Struct):
    pages: list[str | None]  # None for one that is damaged.
    count: int
    stop: str  # Why no more were read.


def is_pdf(data: bytes) -> bool:
    return bool(_HEADER.search(data[:1024]))


class Pdfs:
    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)
        self._last = b"", ""  # A long one is asked for piece by piece.

    async def text(self, data: bytes) -> str:
        """Page by page, saying what is left out. Not yet masked. Raises `Unreadable`."""
        if len(data) > MAX_BYTES:
            raise Unreadable(f"The PDF is over the limit of {MAX_BYTES:,} bytes. Split it.")
        digest = await asyncio.to_thread(lambda: hashlib.sha256(data).digest())
        if digest == self._last[0]:
            return self._last[1]
        found = await self._read(data)
        text = _worded(found)
        if found.stop != "seconds":  # Another try may get further.
            self._last = digest, text
        return text

    async def _read(self, data: bytes) -> _Found:
        script, libraries = await asyncio.to_thread(_program)
        try:
            async with self._slots, asyncio.timeout(SECONDS + _GRACE_SECONDS):
                output = await self._backends.parse(script, libraries, data, 8 * MAX_CHARACTERS)
            return msgspec.json.decode(output.rpartition(b"\x1e")[2], type=_Found)
        except TimeoutError:
            return _Found([], 0, "seconds")
        except (GatehouseError, OSError, msgspec.MsgspecError) as error:
            raise Unreadable(f"The PDF reader failed: {error}") from error


def _program() -> tuple[str, list[str]]:
    limits = {"pages": MAX_PAGES, "characters": MAX_CHARACTERS}
    limits |= {"memory": MAX_MEMORY, "seconds": SECONDS}
    script = f"{Path(__file__).with_name('pdf_script.py').read_text()}\nmain({limits})"
    origins = (spec.origin for spec in map(find_spec, ("pypdf", "cryptography")) if spec)
    return script, sorted({str(Path(each).parents[1].resolve()) for each in origins if each})


def _worded(found: _Found) -> str:
    limit = {
        "pages": f"{MAX_PAGES} pages",
        "characters": f"{MAX_CHARACTERS:,} characters",
        "memory": f"{MAX_MEMORY // 2**20} MiB of memory",
        "seconds": f"{SECONDS} s",
    }.get(found.stop)
    if found.stop == "encrypted":
        raise Unreadable("The PDF is encrypted. Save a copy without the password, and use that.")
    if not any(found.pages):
        if limit and found.stop != "pages":
            raise Unreadable(f"Reading the PDF needs more than the limit of {limit}. Split it.")
        if not found.pages or None in found.pages:
            raise Unreadable("The PDF is damaged or incomplete. Export or download it again.")
        raise Unreadable(
            "The PDF holds no text, so it is probably a scan. Run it through OCR, or use its "
            "pages as images."
        )
    gaps = {None: "[It is damaged, and could not be read.]", "": "[No text. It may be a scan.]"}
    pages = [
        f"[Page {number} of {found.count}]\n{text or gaps[text]}"
        for number, text in enumerate(found.pages, 1)
    ]
    if limit:  # First, where it is seen even if only the start is read.
        pages.insert(0, f"[Reading stopped at page {len(pages)}, at the limit of {limit}.]")
    return "\n\n".join(pages)
