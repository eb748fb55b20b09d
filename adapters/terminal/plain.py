"""Plain text, for pipes, files and dumb terminals."""

import asyncio
import codecs
import io
import os
import sys
import termios
from collections import deque
from collections.abc import Callable

from adapters.terminal.question import Question
from adapters.terminal.screen import MAX_LINE, YOLO, Screen, Tone, harmless, toned


class PlainScreen(Screen):
    def __init__(self, status: Callable[[], str]) -> None:
        self._status = status
        self._input = _Lines()
        self._typed = os.isatty(0)
        self._unwritten: list[str] = []
        self._writing = asyncio.Lock()
        self._mid_line = self._prompting = False

    async def read(self) -> tuple[str, Question | None] | None:
        if not self._prompting:
            self.ask(self.question)
        await self.flush()
        line = await self._input.next()
        if self._prompting and not (self._typed and line is not None and os.isatty(1)):
            self._add(harmless(line or "") + "\n")
        self._mid_line &= not self._prompting
        self._prompting = False
        return None if line is None else (line, self.question)

    def announce(self, text: str, tone: Tone) -> None:
        coloured = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        print(toned(text, tone) if coloured else text, file=sys.stderr, flush=True)

    def print(self, text: str, tone: Tone = "plain") -> None:
        self.finish()
        self._add(text + "\n")

    def stream(self, piece: str) -> None:
        if self._prompting:
            self.finish()
        self._add(piece)

    def finish(self) -> None:
        if self._mid_line:
            self._add("\n")
        self._prompting = False

    def ask(self, question: Question | None) -> None:
        changed, self.question = question is not self.question, question
        if question:
            self.print(f"\n    {question.menu}\n")
            self._add(f"    {question.prompt}")
            if self._typed:
                self._input.discard()
        elif self._typed and not changed:
            self.finish()
            self._add(f"{YOLO} > " if YOLO in self._status() else "> ")
        else:
            return
        self._prompting = True

    async def flush(self) -> None:
        async with self._writing:
            text, self._unwritten = "".join(self._unwritten), []
            if text:  # A full pipe blocks its writer.
                await asyncio.to_thread(_write, text)

    def _add(self, text: str) -> None:
        if text:
            self._unwritten.append(text)
            self._mid_line = not text.endswith("\n")


def _write(text: str) -> None:
    data = memoryview(text.encode(sys.stdout.encoding, "replace"))
    while data:  # Unbuffered, so that a closed pipe is not reported again at exit.
        data = data[os.write(1, data) :]


class _Lines:
    """Standard input without a thread, which could not be cancelled."""

    def __init__(self) -> None:
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._lines: deque[str] = deque()
        self._rest = ""
        self._ended = sys.stdin is None

    def discard(self) -> None:
        termios.tcflush(0, termios.TCIFLUSH)
        self._lines.clear()
        self._rest = ""

    async def next(self) -> str | None:
        while not (self._lines or self._ended):
            data = await _read()
            if self._decoder is None:
                wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                decoder = codecs.getincrementaldecoder("utf-16" if wide else "utf-8-sig")("replace")
                self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
            self._ended = not data
            *lines, rest = (self._rest + self._decoder.decode(data, final=not data)).split("\n")
            self._rest = rest[: MAX_LINE + 1]  # Enough to be refused as too long.
            self._lines.extend([*lines, rest] if self._ended and rest else lines)
        return self._lines.popleft() if self._lines else None


async def _read() -> bytes:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(0, ready.set)
    except OSError:  # Files and /dev/null cannot be polled, and never keep a reader waiting.
        ready.set()
    try:
        await ready.wait()
        return os.read(0, 65_536)
    except OSError:  # The terminal hung up, or this is not something to read.
        return b""
    finally:
        loop.remove_reader(0)
