"""Talking to the agent."""

import asyncio
from urllib.parse import quote

from aiohttp import web
from msgspec.structs import replace

from adapters.console import markup, transcript
from adapters.console.adapter import CHAT, MAX_FILE_BYTES, OWNER
from agent import history
from agent.configured import ConfiguredAgent
from core.errors import GatehouseError
from core.people import Conversation
from core.redaction import mask
from core.replies import Block, File
from core.store import Store
from gateway.chat.attachments import safe_name
from gateway.chat.router import MAX_MESSAGE
from gateway.services.console.chat_platform import ChatPlatform
from gateway.services.console.page_request import Handler, PageRequest


class ChatPage:
    name = "chat"

    def __init__(self, store: Store, chat: ChatPlatform, agent: ConfiguredAgent) -> None:
        self._store, self._chat, self._agent = store, chat, agent

    def routes(self) -> dict[str, Handler]:
        return {
            "GET chat": self._page,
            "GET messages": self._messages,
            "POST say": self._say,
            "POST press": self._press,
            "POST file": self._file,
        }

    async def _page(self, request: PageRequest) -> web.Response:
        chosen = self._store.peek(history.model_of, Conversation(CHAT, OWNER.id).history_key)
        return await request.show("chat", model=self._agent.model_name(chosen))

    async def _messages(self, request: PageRequest) -> web.Response:
        lines = await self._store.scan(transcript.since, request.number("after"))

        def html(block: Block) -> str:
            """Masked again, since a value may have become a secret after it was said."""
            return markup.html(replace(block, text=mask(block.text, request.config)))

        return await request.show("messages", lines=lines, html=html)

    async def _say(self, request: PageRequest) -> web.Response:
        key, text, upload = (
            request.text("id"),
            request.text("message", MAX_MESSAGE),
            request.fields.get("file"),
        )
        file, media_type = None, ""
        if isinstance(upload, web.FileField):
            with upload.file:
                content = await asyncio.to_thread(upload.file.read)
            if len(content) > MAX_FILE_BYTES:
                raise GatehouseError(f"That is too large: a file may be {MAX_FILE_BYTES >> 20} MB.")
            name = safe_name(mask(upload.filename, request.config))
            file, media_type = File(name, content), upload.content_type
        if not key or not (text.strip() or file):
            raise GatehouseError("Write a message first.")
        shown = await asyncio.to_thread(mask, text, request.config)
        await self._chat.adapter().say(key, text, shown, file, media_type)
        return request.tell()

    async def _press(self, request: PageRequest) -> web.Response:
        await self._chat.adapter().press(request.text("message"), request.text("data"))
        return request.tell()

    async def _file(self, request: PageRequest) -> web.Response:
        file = await self._store.scan(transcript.file, str(request.number("message")))
        if file is None:
            raise GatehouseError(f"Only the latest {transcript.KEPT_FILES} files are kept here.")
        # Never shown in place: a page that the agent wrote must not run as the console.
        disposition = f"attachment; filename*=UTF-8''{quote(safe_name(file.name))}"
        return web.Response(body=file.content, headers={"Content-Disposition": disposition})
