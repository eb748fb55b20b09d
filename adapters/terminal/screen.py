"""What the adapter needs from a terminal. Every text given to a screen is already harmless."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Literal

from adapters.terminal.question import Question
from core.visible import visible

MAX_LINE = 100_000  # Characters in one message.
YOLO = "⚠ YOLO"

Tone = Literal["plain", "strong", "faint", "alarm"]
Interrupt = Callable[[], Coroutine[Any, Any, None]]

# Emoji and several scripts need these, and none of them can move the cursor or reorder text.
_PROSE = re.compile(r"((?<=[^\x00-\x7f])[\u200c\u200d\ufe0e\ufe0f]|[\u00a0\u202f\u3000])")
_CODES = {"strong": "1", "faint": "2", "alarm": "1;31"}


def harmless(prose: str) -> str:
    parts = _PROSE.split(prose.replace("\r\n", "\n"))
    parts[::2] = map(visible, parts[::2])
    return "".join(parts)


def toned(text: str, tone: Tone) -> str:
    return text if tone == "plain" else f"\x1b[{_CODES[tone]}m{text}\x1b[0m"


class Screen(ABC):
    reads_ahead = False  # Whether a line may be taken while a turn is running.
    question: Question | None = None

    def opened(self, interrupt: Interrupt) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    @abstractmethod
    async def read(self) -> tuple[str, Question | None] | None:
        """A line and the question that was showing as it was typed; None at the end of input."""

    @abstractmethod
    def announce(self, text: str, tone: Tone) -> None:
        """Show a line that is not part of the conversation, at once."""

    @abstractmethod
    def print(self, text: str, tone: Tone = "plain") -> None:
        """Show whole lines, character for character."""

    @abstractmethod
    def stream(self, piece: str) -> None:
        """Add Markdown to the answer in progress."""

    @abstractmethod
    def finish(self) -> None:
        """End the answer in progress."""

    @abstractmethod
    def ask(self, question: Question | None) -> None:
        """Change the prompt."""

    def working(self, busy: bool) -> None:
        return

    async def flush(self) -> None:
        """Raises `OSError` if nobody is reading any more."""
        return
