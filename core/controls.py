"""Taking a terminal's control sequences out of what a program printed."""

import re
from collections.abc import Callable

MAX_PAYLOAD = 4096  # Of a link or a window title. A longer one is left as text.

_TO_FIRST_COLUMN = r"\x1b\[[01]?G"
_PARAMETERS = r"[0-?]{0,256}[ -/]{0,4}"
_PAYLOAD = rf"[\]P^_X][^\x07\x1b\n]{{0,{MAX_PAYLOAD}}}"
_SEQUENCE = rf"\x1b(?:\[{_PARAMETERS}[@-~]|{_PAYLOAD}(?:\x07|\x1b\\)|[#%()*+][0-~]|[78=>DEHMc\\])"
_UNFINISHED = re.compile(rf"\x1b(?:\[{_PARAMETERS}|{_PAYLOAD}\x1b?|[#%()*+])?\Z".encode())
#: All but NUL, backspace, tab, newline and carriage return.
_SINGLE = re.compile(rf"\x9b{_PARAMETERS}[@-~]|[\x01-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Stripper:
    """Removes escape sequences from a stream, wherever its pieces were cut."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, piece: bytes) -> bytes:
        data, self._held = self._held + piece, b""
        if b"\x1b" not in data:
            return data
        if unfinished := _UNFINISHED.search(data, max(0, len(data) - MAX_PAYLOAD - 3)):
            data, self._held = data[: unfinished.start()], unfinished[0]
        return re.sub(_SEQUENCE.encode(), b"", re.sub(_TO_FIRST_COLUMN.encode(), b"\r", data))


def plain(data: bytes | bytearray) -> str:
    """A program's complaint, with nothing dropped that could be a part of a secret."""
    return re.sub(r"[\r\x08]", "", decoded(Stripper().feed(bytes(data))))


def readable(text: str, mask: Callable[[str], str]) -> str:
    """For output that comes whole, as text."""
    stripped = Stripper().feed(text.encode(errors="replace"))
    return settled(masked(decoded(stripped), mask), mask)


def decoded(stripped: bytes | bytearray) -> str:
    """Text whose only controls are tabs, newlines, and those that `settled` acts on."""
    text = stripped.decode(errors="replace").replace("\0", "\ufffd").replace("\r\n", "\n")
    return _SINGLE.sub("", text)


def masked(text: str, mask: Callable[[str], str]) -> str:
    """A line in which a secret shows once it is joined stays joined, or half would be left."""
    joined = text.replace("\r", "").replace("\b", "")
    safe = mask(joined)
    if joined == text:
        return safe
    harmless = set(safe.split("\n"))
    pairs = zip(text.split("\n"), joined.split("\n"), strict=True)
    return mask("\n".join(line if whole in harmless else whole for line, whole in pairs))


def settled(text: str, mask: Callable[[str], str]) -> str:
    """Text with no carriage returns or backspaces."""
    if "\r" not in text and "\b" not in text:
        return text
    lines = (each for line in text.split("\n") for each in _redrawn(line))
    return mask("\n".join(_backspaced(line) if "\b" in line else line for line in lines))


def _redrawn(line: str) -> list[str]:
    """A progress bar leaves its last state. Other returns may end an old file's lines."""
    *earlier, last = [state for state in line.split("\r") if state.strip()] or [line.strip("\r")]
    is_a_bar = all(re.search(r"[0-9] ?%", state) for state in earlier)
    return [last.replace("\r", "")] if is_a_bar else [*earlier, last]


def _backspaced(line: str) -> str:
    cells: list[str] = []
    column = 0
    for character in line:
        if character == "\b":
            column = max(0, column - 1)
        else:
            cells[column : column + 1] = character
            column += 1
    return "".join(cells)
