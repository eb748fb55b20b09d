"""Reading text however it was saved, and replacing a file in one step."""

import codecs
import contextlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from core.errors import GatehouseError

_MARKS = (  # UTF-32 first: its little-endian mark begins with UTF-16's.
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Western text has an accent here and there. Runs of high bytes mean some other code page.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")
_LINE_ENDS = re.compile(r"\r\r*\n?|\n")  # A pattern that starts with a repeat is slow to find.
BLOCK_CHARACTERS = 8192


class TextError(GatehouseError, ValueError):
    """The bytes are not text, or there are too many of them."""


def decode(data: bytes) -> str:
    """For files that are only shown or edited; `settings_text` reads policy. Raises TextError."""
    try:
        return tidied(data.decode(guess_encoding(data)))
    except UnicodeDecodeError as error:
        raise undecodable(error) from None


def undecodable(error: UnicodeDecodeError) -> TextError:
    line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
    return TextError(f"line {line} is not valid {error.encoding.upper()}. Save the file as UTF-8.")


def tidied(text: str) -> str:
    """With `\\n` line ends and no byte order mark. Raises TextError."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TextError(f"line {line} holds a NUL byte. Save the file as UTF-8 text.")
    # Joining files leaves marks at line starts, and DOS tools leave a final Ctrl-Z.
    if "\r" in text:
        text = "".join(re.sub(r"\r+\n?", _line_ends, block) for block in blocks(text))
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def blocks(text: str) -> Iterator[str]:
    """In runs of whole lines. A list of all its lines can take a hundred times a text's memory."""
    start = 0
    while start < len(text):
        found = _LINE_ENDS.search(text, start + BLOCK_CHARACTERS)
        end = found.end() if found else len(text)
        yield text[start:end]
        start = end


def _line_ends(found: re.Match[str]) -> str:
    return "\n" if found[0].endswith("\n") else "\n" * len(found[0])


def guess_encoding(data: bytes) -> str:
    """A codec that keeps any byte order mark, so that the text encodes to the same bytes."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:4096]
    zeros = [head[offset::4].count(0) for offset in range(4)]
    if len(head) >= 4 and len(data) % 4 == 0:
        if zeros[3] == len(head) // 4 and zeros[2] * 2 > zeros[3] > zeros[0]:
            return "utf-32-le"
        if zeros[0] == len(head) // 4 and zeros[1] * 2 > zeros[0] > zeros[3]:
            return "utf-32-be"
    even, odd = zeros[0] + zeros[2], zeros[1] + zeros[3]
    if max(even, odd) * 8 > len(head) and min(even, odd) * 4 < max(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "cp1252" if _is_western(data) else "utf-8"


def _is_western(data: bytes) -> bool:
    """Whether Windows-1252 is the plain reading: no part is UTF-8, or another code page."""
    if data.isascii() or _NOT_WESTERN.search(data):
        return False
    return data.decode("utf-8", "ignore").isascii()


def read_bytes(path: Path, limit: int) -> bytes:
    """At most `limit` bytes of a regular file. Raises OSError or TextError; never waits."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise TextError(f"{path} is not a regular file. Put a text file there.")
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(limit + 1)
    finally:
        os.close(descriptor)
    if len(data) > limit:
        raise TextError(f"{path} is larger than the limit of {limit:,} bytes. Shorten it.")
    return data


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Replace a file, or the file that a link names. A crash leaves the old or the new, whole.

    An existing file keeps its mode and owner. A new one gets `mode` and, when root writes it,
    its folder's owner, so that `sudo` or `docker exec` does not lock the service out.
    """
    target = Path(os.path.realpath(path))
    try:
        like = target.stat()
        mode = stat.S_IMODE(like.st_mode)
    except FileNotFoundError:
        like = target.parent.stat()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if os.geteuid() == 0:
                os.fchown(descriptor, like.st_uid, like.st_gid)
            elif like.st_gid in os.getgroups():
                os.fchown(descriptor, -1, like.st_gid)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
