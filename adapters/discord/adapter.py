"""The gateway's view of Discord."""

import hashlib
from collections.abc import Iterator
from functools import partial

import structlog

from adapters import downloads, splitting
from adapters.backfill import Bookmark
from adapters.base import Adapter, Fatal, Limits, Permanent, SendError, Sink, ThreadGone
from adapters.discord import lookup, markup, setup
from adapters.discord.api import NO_CONTENT_INTENT, Api, Json, UnknownChannel
from adapters.discord.connection import Connection, now
from adapters.discord.incoming import PLATFORM
from adapters.discord.interactions import Interactions
from core.checks import Check
from core.config.platforms import DiscordSettings
from core.events import Attachment, Message, Press, Quote
from core.people import Chat
from core.replies import Reply

MAX_DIRECT_CHATS = 200  # DMs that are read back after downtime.
FILE_HOSTS = ("https://cdn.discordapp.com", "https://media.discordapp.net")
_MESSAGES = "/channels/{channel_id}/messages"

log = structlog.get_logger()


class DiscordAdapter(Adapter):
    name = PLATFORM
    # It allows a bot 50 calls a second in all.
    limits = Limits(text=2000, file_bytes=10 * 2**20, edit_seconds=1.2, shared_edit_seconds=0.04)

    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._bookmark = Bookmark(MAX_DIRECT_CHATS)
        self._interactions = Interactions(self._api)
        self._registered = False

    async def run(self, sink: Sink) -> None:
        await self._bookmark.load(sink, now())
        application = await self._api.call("GET", "/oauth2/applications/@me")
        log.info("discord invite", url=setup.invite_url(application))
        has_content = setup.has_content_intent(application)
        if setup.needs_content_intent(self._settings) and not has_content:
            raise Fatal(NO_CONTENT_INTENT)
        if application.get("interactions_endpoint_url"):
            sink.warn(setup.ENDPOINT_SET)
        if not self._registered:
            try:
                await setup.register_commands(self._api, application)
                self._registered = True
            except SendError as error:
                sink.warn(f"Discord's slash commands were not registered: {error}")
        while True:
            session = Connection(self._api, sink, self._bookmark, self._interactions, has_content)
            await session.receive()

    def split(self, reply: Reply) -> list[Reply]:
        return list(self.parts(reply))

    def parts(self, reply: Reply) -> Iterator[Reply]:
        return splitting.parts(
            reply, self.limits.text, lambda part: splitting.units(markup.content(part))
        )

    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        if part.file and len(part.file.content) > self.limits.file_bytes:
            raise Permanent(f"Discord takes no file larger than {self.limits.file_bytes} bytes")
        # For a few minutes, Discord answers a repeated nonce with the first message.
        nonce = hashlib.sha256(f"{chat.key} {key}".encode()).hexdigest()[:25]
        body = markup.message(part) | {"nonce": nonce, "enforce_nonce": True}
        channel = await self._channel(chat)
        post = partial(self._api.call, "POST", _MESSAGES, body, file=part.file, channel_id=channel)
        try:
            sent: Json = await post()
        except UnknownChannel:
            if not chat.thread:
                raise
            await self._open_thread(chat)
            sent = await post()
        return str(sent["id"])

    async def _open_thread(self, chat: Chat) -> None:
        if not self._settings.auto_thread:
            raise ThreadGone("the Discord thread no longer exists")
        path = _MESSAGES + "/{id}/threads"
        body = {"name": f"Chat with {self._api.bot['username']}"}
        try:
            await self._api.call("POST", path, body, channel_id=chat.id, id=chat.thread)
        except Permanent as refusal:
            try:  # Another reply, or a person, may have opened it meanwhile.
                await self._api.call("GET", "/channels/{channel_id}", channel_id=chat.thread)
            except Permanent:
                raise ThreadGone(f"no thread could be opened: {refusal}") from None

    async def edit(self, chat: Chat, message_id: str, part: Reply) -> None:
        channel, body = await self._channel(chat), markup.message(part)
        await self._api.call("PATCH", _MESSAGES + "/{id}", body, channel_id=channel, id=message_id)

    async def typing(self, chat: Chat) -> None:
        path = "/channels/{channel_id}/typing"
        try:
            await self._api.call("POST", path, channel_id=await self._channel(chat))
        except UnknownChannel:
            if not chat.thread:
                raise
            await self._api.call("POST", path, channel_id=chat.id)  # Its thread is still to come.

    async def answer(self, press: Press, text: str) -> None:
        part = self.split(Reply.plain(text))[0]
        if not await self._interactions.whisper(press.key, part):
            await self.send(Chat.direct(PLATFORM, press.sender.id), part, f"{press.key} {text}")

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        hosts = [self._settings.base_url] if self._settings.base_url else []
        return await downloads.fetch(
            attachment.ref, [*FILE_HOSTS, *hosts], limit, proxy=self._settings.proxy
        )

    async def earlier(self, message: Message, seen: str) -> list[Quote]:
        return await lookup.earlier(self._api, message, seen)

    async def linked(self, message: Message) -> list[Quote]:
        return await lookup.linked(self._api, message)

    async def diagnose(self) -> list[Check]:
        return await setup.diagnose(self._api)

    async def close(self) -> None:
        await self._interactions.close()
        await self._api.close()

    async def _channel(self, chat: Chat) -> str:
        if not (chat.id + chat.thread).isdecimal():
            raise Permanent(f"{chat.key} does not hold Discord ids, which are numbers")
        if chat.thread:
            return chat.thread
        channel = await self._api.locate(chat.id)
        if channel != chat.id:
            await self._bookmark.use(chat.id, channel)
        return channel
