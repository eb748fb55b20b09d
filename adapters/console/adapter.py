"""Carries the Chat page's messages to the gateway, and the gateway's replies to the page."""

import secrets
import time
from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec, TypeVar

from adapters import splitting
from adapters.base import Adapter, Limits, Permanent, Sink, Unavailable
from adapters.console import transcript
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.events import Attachment, Message, Press
from core.people import Chat, Person
from core.replies import Block, File, Reply
from core.store import Store
from core.wakeup import Broadcast, Wakeup

P = ParamSpec("P")
T = TypeVar("T")
#: Everyone who signs in is this one owner, in this one chat.
OWNER = Person("console", "owner")
CHAT = Chat.direct(OWNER.platform, OWNER.id)
MAX_FILE_BYTES = 20 * 2**20
_TYPING_SECONDS = 6


class ConsoleAdapter(Adapter):
    name = OWNER.platform
    limits = Limits(4000, file_bytes=MAX_FILE_BYTES, edit_seconds=0.2)

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sink: Sink | None = None
        self._said = Wakeup()
        self.typing_until = 0.0
        #: The latest answer to a press: its key and its text.
        self.toast = ("", "")
        #: Rung when the page has something new to show.
        self.news = Broadcast()

    async def run(self, sink: Sink) -> None:
        self._sink = sink
        try:
            sink.alive()
            while True:
                if messages := self._store.peek(transcript.unheard):
                    await sink.receive(messages)
                    await self._store.write(transcript.mark_heard, messages)
                await self._said.sleep(None)
        finally:
            self._sink = None

    async def say(
        self, key: str, text: str, masked: str, file: File | None = None, kind: str = ""
    ) -> None:
        """Returns once it would survive a crash. A `key` that has come before adds nothing.

        `text` is kept only until the gateway has it. The transcript keeps `masked`.
        """
        key, now = f"said/{key}", time.time()
        attachments = (_attachment(key, file, kind),) if file else ()
        message = Message(
            key=key, chat=CHAT, sender=OWNER, sent_at=now, text=text, attachments=attachments
        )
        shown = Reply((Block("plain", masked),), file=file)

        def keep(db: Db) -> None:
            transcript.add(db, key, shown, now, message)
            self._store.after_commit(self._said.ring)  # Even if the browser has hung up.

        await self._store.write(keep)
        self.news.ring()

    async def press(self, message_id: str, data: str) -> None:
        if self._sink is None:
            raise GatehouseError("The gateway is starting or stopping. Try again in a moment.")
        key, now = secrets.token_hex(16), time.time()
        await self._sink.receive(
            [Press(key=key, chat=CHAT, sender=OWNER, sent_at=now, message_id=message_id, data=data)]
        )

    def split(self, reply: Reply) -> list[Reply]:
        return list(self.parts(reply))

    def parts(self, reply: Reply) -> Iterator[Reply]:
        return splitting.parts(reply, self.limits.text)

    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        if part.file and len(part.file.content) > MAX_FILE_BYTES:
            raise Permanent(f"the file is over {MAX_FILE_BYTES >> 20} MB")
        return str(await self._show(transcript.add, f"sent/{key}", part, time.time()))

    async def edit(self, chat: Chat, message_id: str, part: Reply) -> None:
        if not await self._show(transcript.revise, message_id, part):
            raise Permanent("the message is no longer kept")

    async def typing(self, chat: Chat) -> None:
        self.typing_until = time.time() + _TYPING_SECONDS
        self.news.ring()

    async def answer(self, press: Press, text: str) -> None:
        self.toast = (press.key, text)
        self.news.ring()

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        file = await self._store.scan(transcript.file, attachment.ref)
        if file is None:
            raise Permanent("it is no longer kept")
        if len(file.content) > limit:
            raise Permanent(f"it is over {limit:,} bytes")
        return file.content

    async def _show(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        try:
            result = await self._store.write(work, *args, **kwargs)
        except StoreError as error:
            raise Unavailable(str(error)) from error
        self.typing_until = 0
        self.news.ring()
        return result


def _attachment(key: str, file: File, media_type: str) -> Attachment:
    if media_type.startswith("image/"):
        return Attachment(key, file.name, "image", media_type, len(file.content))
    return Attachment(key, file.name, "document", media_type, len(file.content))
