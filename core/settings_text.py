"""The text of files that decide policy. No code page is guessed for them.

A byte that is not UTF-8 is kept as Python's surrogate escape, so that a comment which holds one
is written back unchanged. Each format's reader refuses such a byte anywhere else.
"""

import json
import re
from pathlib import Path

from core import textfiles
from core.textfiles import TextError

UNKNOWN_BYTE = re.compile("[\ud800-\udfff]")
NOT_UTF8 = "this line is not UTF-8, and its encoding is never guessed. Save the file as UTF-8."


def decode(data: bytes) -> str:
    """UTF-8, or UTF-16 or UTF-32 as JSON and YAML mark them. Raises TextError."""
    try:
        return textfiles.tidied(data.decode(json.detect_encoding(data), "surrogateescape"))
    except UnicodeDecodeError as error:
        raise textfiles.undecodable(error) from None


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def read(path: Path, limit: int) -> str:
    """Raises OSError if the file cannot be read, and TextError if it is too big or not text."""
    data = textfiles.read_bytes(path, limit)
    try:
        return decode(data)
    except TextError as error:
        raise TextError(f"{path}: {error}") from None


def unknown_line(text: str) -> int:
    """The number of the first line with a byte that is not UTF-8, or 0."""
    found = UNKNOWN_BYTE.search(text)
    return text.count("\n", 0, found.start()) + 1 if found else 0
