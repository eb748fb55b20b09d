"""Lines become messages and presses; replies become text that cannot control the terminal."""

import asyncio
import os
import re
import secrets
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from adapters.base import Adapter, Limits, Permanent, Sink
from adapters.terminal.plain import PlainScreen
from adapters.terminal.question import Question, choice_in
from adapters.terminal.screen import MAX_LINE, Screen, harmless
from core.events import Message, Press
from core.people import Chat, Conversation, Person
from core.replies import Block, Button, Reply
from core.visible import visible, visible_line

ALIVE_SECONDS = 30
REMEMBERED = 64  # Recent messages whose edits are shown as changes and not in full.
_LEAVING = re.compile(r"/(?i:quit|exit)(\s+--delete)?")


class TerminalAdapter(Adapter):
    name = "terminal"

    def __init__(self, chat_id: str, *, status: Callable[[], str]) -> None:
        self.limits = Limits(text=2**30, file_bytes=2**30, edit_seconds=0.05, prompts=True)
        self._chat, self._sender = Chat(self.name, chat_id), Person(self.name, chat_id)
        self._conversation = Conversation(self._chat, chat_id)
        self._screen = _screen(status)
        self._shown: dict[str, Reply] = {}
        self._streaming = ""  # The message that the screen's answer in progress belongs to.
        self._questions: dict[str, Question] = {}  # The newest one has the prompt.
        self._offers: dict[str, tuple[str, Button]] = {}  # Other buttons, by what to type.
        self._numbers = count(1)
        self._last_notice = ""  # A typed answer's verdict comes on its card and as a reply.
        self._active = asyncio.Event()
        self._unread = False

    def announce(self, text: str, *, alarm: bool = False) -> None:
        """Show a banner line. Without a terminal it goes to standard error."""
        self._screen.announce(harmless(text), "alarm" if alarm else "plain")

    async def run(self, sink: Sink) -> None:
        """Return when the input has ended, open cards are denied and the last turn has settled."""
        async with self._screen.opened(lambda: self._say(sink, "/stop")):
            watcher = asyncio.create_task(self._watch(sink))
            try:
                while not self._unread:
                    if not self._screen.reads_ahead:
                        await self._settle(sink)
                    try:
                        line = None if self._unread else await self._screen.read()
                    except OSError:
                        break
                    if line is None:
                        break
                    await self._take(sink, *line)
                await self._settle(sink)
                await self._deny_all(sink)
            finally:
                watcher.cancel()

    def split(self, reply: Reply) -> list[Reply]:
        return [reply]

    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        message_id = secrets.token_hex(8)
        await self.edit(chat, message_id, part)
        return message_id

    async def edit(self, chat: Chat, message_id: str, part: Reply) -> None:
        before = self._shown.pop(message_id, Reply())
        self._shown[message_id] = Reply(part.blocks, part.buttons)
        if len(self._shown) > REMEMBERED:
            del self._shown[next(iter(self._shown))]
        if part == before:
            return
        self._offers = {key: offer for key, offer in self._offers.items() if offer[0] != message_id}
        self._questions.pop(message_id, None)
        if question := Question.of(message_id, part):
            self._questions[message_id] = question
        else:
            self._show(message_id, before, part)
        self._ask()
        self._active.set()
        if not await self._flush():
            raise Permanent("nobody is reading the terminal's output")

    async def answer(self, press: Press, text: str) -> None:
        """Shown as a line of the card, so that an edit which says the same is not repeated."""
        card = self._shown.get(press.message_id, Reply())
        self._shown[press.message_id] = Reply((*card.blocks, Block("plain", text)), card.buttons)
        self._show(press.message_id, card, Reply.plain(text))
        await self._flush()

    async def _watch(self, sink: Sink) -> None:
        """Nothing marks an edit as the last one, so an answer ends when the gateway settles."""
        while True:
            sink.alive()
            with suppress(TimeoutError):
                async with asyncio.timeout(ALIVE_SECONDS):
                    await self._active.wait()
                    await sink.settled(self._conversation)
                    self._active.clear()
                    self._rest()
                    await self._flush()

    async def _settle(self, sink: Sink) -> None:
        await sink.settled(self._conversation)
        self._rest()
        await self._flush()

    async def _deny_all(self, sink: Sink) -> None:
        while question := self._screen.question:
            await self._press(sink, question.message_id, question.refusal)
            await self._settle(sink)

    def _rest(self) -> None:
        if self._streaming:
            self._screen.finish()
        self._streaming = ""
        self._screen.working(False)

    async def _flush(self) -> bool:
        try:
            await self._screen.flush()
        except OSError:
            self._unread = True
        return not self._unread

    async def _take(self, sink: Sink, line: str, seen: Question | None) -> None:
        question, word = self._screen.question, choice_in(line)
        if len(line) > MAX_LINE:
            self.announce(f"That line was not sent: it is over {MAX_LINE:,} characters.")
        elif question and _LEAVING.fullmatch(line.strip()):
            await self._deny_all(sink)  # Or it would wait behind the card.
            await self._say(sink, line)
        elif question and question is not seen:
            # Even as a message it could count as an answer: "yes" does.
            self.announce(
                "That line was not sent, because it was typed before the request appeared."
            )
        elif question and word:
            if button := question.button(word):
                await self._press(sink, question.message_id, button)
            else:
                self.announce(f"This request does not offer {word}.")
        elif line.strip() in self._offers:
            await self._press(sink, *self._offers.pop(line.strip()))
        elif line.strip() and not (seen and word):  # Else it answers a card that has just closed.
            await self._say(sink, line)

    async def _say(self, sink: Sink, text: str) -> None:
        await self._deliver(sink, Message(text=text, **self._envelope()))

    async def _press(self, sink: Sink, message_id: str, button: Button) -> None:
        self._questions.pop(message_id, None)
        self._ask()
        await self._deliver(
            sink, Press(message_id=message_id, data=button.data, **self._envelope())
        )

    async def _deliver(self, sink: Sink, event: Message | Press) -> None:
        self._last_notice = ""
        await sink.receive([event])
        self._screen.working(True)
        self._active.set()

    def _envelope(self) -> dict[str, Any]:
        key = secrets.token_hex(16)
        return {"key": key, "chat": self._chat, "sender": self._sender, "sent_at": time.time()}

    def _ask(self) -> None:
        """Whenever the prompt changes hands, its card is printed right above it."""
        question = next(reversed(self._questions.values()), None)
        if question is self._screen.question:
            return
        if question:
            self._streaming = self._last_notice = ""
            self._screen.print("")
            for block in question.card.blocks:
                code = block.kind == "code"
                text = textwrap.indent(_safe(block), "      " if code else "  ")
                self._screen.print(text, "strong" if code else "plain")
        self._screen.ask(question)

    def _show(self, message_id: str, before: Reply, part: Reply) -> None:
        if [block.kind for block in part.blocks] == ["markdown"] and not before.buttons:
            self._grow(message_id, harmless(before.text), harmless(part.text))
        else:
            self._streaming = ""
            old = {line for block in before.blocks for line in _safe(block).split("\n")}
            for block in part.blocks:
                if block.kind == "markdown" and not old:
                    self._screen.finish()
                    self._screen.stream(_safe(block))
                    self._screen.finish()
                elif lines := [line for line in _safe(block).split("\n") if line not in old]:
                    text = "\n".join(lines)
                    if block.kind != "plain" or text != self._last_notice:
                        self._screen.print(text)
                    self._last_notice = text
        if part.file:
            name, size = visible_line(part.file.name), len(part.file.content)
            self._screen.print(f"[file: {name}, {size:,} bytes]", "faint")
        for button in part.buttons:
            key = f"#{next(self._numbers)}"  # Never reused, so it cannot come to mean another.
            self._offers[key] = (message_id, button)
            self._screen.print(f"Type {key} for: {visible_line(button.label)}", "faint")

    def _grow(self, message_id: str, old: str, new: str) -> None:
        if old.rstrip() == new.rstrip() and len(new) <= len(old):
            return
        start = len(old)
        if not new.startswith(old):  # What is printed stays, so go on from the line that changed.
            pairs = zip(old.split("\n"), new.split("\n"), strict=False)
            start = sum(len(line) + 1 for line, _ in takewhile(lambda p: p[0] == p[1], pairs))
        if start != len(old) or self._streaming != message_id:
            self._screen.finish()
        self._streaming = message_id
        self._screen.stream(new[start:])


def _safe(block: Block) -> str:
    text = visible(block.text) if block.kind == "code" else harmless(block.text)
    return text.removesuffix("\n")


def _screen(status: Callable[[], str]) -> Screen:
    if os.isatty(0) and os.isatty(1) and os.environ.get("TERM") not in ("dumb", "unknown"):
        from adapters.terminal.interactive import InteractiveScreen

        return InteractiveScreen(status)
    return PlainScreen(status)
