"""A real terminal: finished text scrolls away above a live answer, a prompt and a status bar."""

import asyncio
import os
import sys
import termios
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import ConditionalContainer, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output.vt100 import Vt100_Output

from adapters.base import COMMANDS
from adapters.terminal import markdown
from adapters.terminal.question import Question
from adapters.terminal.screen import YOLO, Interrupt, Screen, Tone, harmless, toned

_COMMANDS = {"quit": "Leave the chat", "exit": "Leave the chat"}


class _SlashCompleter(Completer):
    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for name, description in (dict(COMMANDS) | _COMMANDS).items():
            if typed and f"/{name}".startswith(typed):
                yield Completion(f"/{name}", -len(typed), display_meta=description)


class InteractiveScreen(Screen):
    reads_ahead = True

    def __init__(self, status: Callable[[], str]) -> None:
        self._status = status
        self._lines: asyncio.Queue[tuple[str, Question | None] | None] = asyncio.Queue()
        self._live = ""  # The part of the answer that may still change shape.
        self._draft = ""  # What was being typed when a card took the prompt.
        self._busy = False
        # Its history is in memory only: people paste secrets into chats.
        self._buffer = Buffer(completer=_SlashCompleter(), complete_while_typing=True)
        self._output = Vt100_Output.from_pty(sys.stdout, term=os.environ.get("TERM"))
        self._output.enable_cpr = False  # Nothing here needs the cursor's row.
        entry = BufferControl(self._buffer, input_processors=[BeforeInput(self._prompt)])
        live = Window(
            FormattedTextControl(self._live_tail), wrap_lines=True, dont_extend_height=True
        )
        rows = [
            ConditionalContainer(live, Condition(lambda: bool(self._live))),
            Window(entry, wrap_lines=True, dont_extend_height=True),
            CompletionsMenu(max_height=8),
            Window(FormattedTextControl(self._status_bar), height=1),
        ]
        self._app: Application[None] = Application(
            Layout(HSplit(rows), focused_element=entry),
            erase_when_done=True,
            refresh_interval=1,
            output=self._output,
        )

    @asynccontextmanager
    async def opened(self, interrupt: Interrupt) -> AsyncIterator[None]:
        self._app.key_bindings = self._keys(interrupt)
        if self.question:
            self._discard_typing()
        running = asyncio.create_task(self._run())
        try:
            yield
        finally:
            running.cancel()
            await asyncio.wait([running])  # It restores the terminal's modes as it ends.
            self.finish()
            if not running.cancelled():
                running.result()

    async def _run(self) -> None:
        try:
            with suppress(EOFError, OSError):  # The terminal hung up, which ends the input.
                await self._app.run_async(set_exception_handler=False, handle_sigint=False)
        finally:
            if not asyncio.current_task().cancelling():  # type: ignore[union-attr]
                self._lines.put_nowait(None)

    async def read(self) -> tuple[str, Question | None] | None:
        return await self._lines.get()

    def announce(self, text: str, tone: Tone) -> None:
        self._write(toned(text, tone))

    def print(self, text: str, tone: Tone = "plain") -> None:
        self.finish()
        self._write(toned(text, tone))

    def stream(self, piece: str) -> None:
        self._live += piece
        self._commit(markdown.finished_length(self._live))
        self._app.invalidate()

    def finish(self) -> None:
        self._commit(len(self._live))

    def ask(self, question: Question | None) -> None:
        if question:
            self.print(f"\n    {question.menu}\n", "strong")
            self._draft = self._draft if self.question else self._draft + self._buffer.text
            self._buffer.reset()
            self._discard_typing()
        elif self.question:
            self._buffer.reset(Document(self._draft + self._buffer.text))
            self._draft = ""
        self.question = question
        self._app.invalidate()

    def working(self, busy: bool) -> None:
        self._busy = busy
        self._app.invalidate()

    def _discard_typing(self) -> None:
        with suppress(termios.error):  # A terminal that hung up has nothing to discard.
            termios.tcflush(0, termios.TCIFLUSH)
        self._app.key_processor.empty_queue()

    def _commit(self, length: int) -> None:
        text, self._live = self._live[:length], self._live[length:]
        if text.strip():
            self._write(markdown.render(text, self._output.get_size().columns) + "\n")

    def _write(self, text: str) -> None:
        with suppress(OSError):  # The terminal hung up, and `_run` is about to say so.
            if self._app.is_running:
                self._app.renderer.erase()
            self._output.write_raw(text + "\n")
            self._output.flush()
        self._app.invalidate()

    def _prompt(self) -> StyleAndTextTuples:
        return [("bold", f"    {self.question.prompt}" if self.question else "> ")]

    def _live_tail(self) -> str:
        size = self._output.get_size()
        rows = max(1, size.rows // 3)
        lines = self._live[-rows * size.columns :].expandtabs(4).splitlines()
        return "\n".join(lines[-rows:])

    def _status_bar(self) -> StyleAndTextTuples:
        status = " ".join(harmless(self._status()).split())
        bar: StyleAndTextTuples = []
        if YOLO in status:  # First, so that a narrow terminal cuts off the rest.
            narrow = self._output.get_size().columns <= len(YOLO)
            bar = [("bold ansired", "YOLO" if narrow else YOLO), ("", " ")]
            status = " ".join(part.strip(" ·|│") for part in status.split(YOLO)).strip()
        if self._busy:
            status += " · working, Ctrl-C stops"
        return [*bar, ("ansibrightblack", status)]

    def _keys(self, interrupt: Interrupt) -> KeyBindings:
        keys, buffer = KeyBindings(), self._buffer

        @keys.add("enter")
        def send(event: KeyPressEvent) -> None:
            self._write(toned(self._prompt()[0][1] + harmless(buffer.text), "strong"))
            self._lines.put_nowait((buffer.text, self.question))
            buffer.reset(append_to_history=not self.question)

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            buffer.insert_text("\n")

        @keys.add("c-c")
        def stop(event: KeyPressEvent) -> None:
            buffer.reset()
            event.app.create_background_task(interrupt())

        @keys.add("c-d", filter=Condition(lambda: not buffer.text))
        def end(event: KeyPressEvent) -> None:
            self._lines.put_nowait(None)

        return keys
