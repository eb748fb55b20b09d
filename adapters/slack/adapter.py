"""The gateway's view of Slack."""

from collections.abc import Iterator

from adapters import downloads, splitting
from adapters.backfill import Bookmark
from adapters.base import Adapter, Limits, Permanent, Sink
from adapters.slack import history, markup, setup
from adapters.slack.api import Api, missing_scopes
from adapters.slack.connection import Connection
from adapters.slack.incoming import PLATFORM, now
from adapters.slack.lookup import Lookup
from core.checks import Check
from core.config.platforms import SlackSettings
from core.events import Attachment, Message, Press, Quote
from core.people import Chat
from core.replies import Reply

FILE_HOST = "https://files.slack.com"


class SlackAdapter(Adapter):
    name = PLATFORM
    # Slack takes files of 1 GB, but a reply is held in memory and in the outbox.
    # It allows about 50 edits a minute in a whole workspace.
    limits = Limits(3000, 50 * 2**20, edit_seconds=1.5, command_prefix="!", shared_edit_seconds=2)

    def __init__(self, settings: SlackSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._bookmark = Bookmark(history.MAX_CHATS)
        self._lookup = Lookup(self._api)
        self._lacking: list[str] = []  # Scopes that have been warned of.

    async def run(self, sink: Sink) -> None:
        await self._bookmark.load(sink, now())
        lacking = await setup.check_token(self._api)
        if lacking and lacking != self._lacking:
            sink.warn(missing_scopes(", ".join(lacking)))
        self._lacking = lacking
        while True:
            await Connection(self._api, sink, self._bookmark, self._lookup).receive()

    def split(self, reply: Reply) -> list[Reply]:
        return list(self.parts(reply))

    def parts(self, reply: Reply) -> Iterator[Reply]:
        return splitting.parts(reply, self.limits.text)

    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        channel = await self._api.locate(chat.id)
        # First, since a person may answer the moment that they see it.
        await self._bookmark.use(f"{channel}/{chat.thread}")
        if part.file:
            if not 0 < len(part.file.content) <= self.limits.file_bytes:
                raise Permanent(f"a file for Slack must have 1 to {self.limits.file_bytes} bytes")
            return await self._api.upload(channel, chat.thread, part.file)
        body = markup.message(part)
        sent = await self._api.post(
            "chat.postMessage", channel=channel, thread_ts=chat.thread, **body
        )
        return str(sent["ts"])

    async def edit(self, chat: Chat, message_id: str, part: Reply) -> None:
        channel = await self._api.locate(chat.id)
        await self._api.post("chat.update", channel=channel, ts=message_id, **markup.message(part))

    async def answer(self, press: Press, text: str) -> None:
        await self._api.post(
            "chat.postEphemeral",
            channel=await self._api.locate(press.chat.id),
            user=press.sender.id,
            thread_ts=press.chat.thread,
            **markup.message(self.split(Reply.plain(text))[0]),
        )

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        if not attachment.ref:
            raise Permanent("Slack does not let the bot fetch it. Upload it here again")
        host = self._settings.base_url or FILE_HOST
        token, proxy = self._settings.token.strip(), self._settings.proxy
        return await downloads.fetch(attachment.ref, [host], limit, token, proxy=proxy)

    async def earlier(self, message: Message, seen: str) -> list[Quote]:
        return await self._lookup.earlier(message, seen)

    async def linked(self, message: Message) -> list[Quote]:
        return await self._lookup.linked(message)

    async def diagnose(self) -> list[Check]:
        return await setup.diagnose(self._api)

    async def close(self) -> None:
        await self._api.close()
