"""Talking to the agent."""

import asyncio
from urllib.parse import quote

from aiohttp import web

from adapters.console import markup, transcript
from adapters.console.adapter import MAX_FILE_BYTES
from core.errors import GatehouseError
from core.replies import File
from gateway.chat.attachments import safe_name
from gateway.chat.router import MAX_MESSAGE
from gateway.services.console.page_request import PageRequest


async def _page(visit: PageRequest) -> web.Response:
    return await visit.show("chat", model=visit.gateway.model_name())


async def _messages(visit: PageRequest) -> web.Response:
    lines = await visit.gateway.store.scan(transcript.since, visit.number("after"))
    return await visit.show("messages", lines=lines, html=markup.html)


async def _say(visit: PageRequest) -> web.Response:
    key, text, upload = (
        visit.text("id"),
        visit.text("message", MAX_MESSAGE),
        visit.fields.get("file"),
    )
    file, media_type = None, ""
    if isinstance(upload, web.FileField):
        with upload.file:
            content = await asyncio.to_thread(upload.file.read)
        if len(content) > MAX_FILE_BYTES:
            raise GatehouseError(f"That is too large: a file may be {MAX_FILE_BYTES >> 20} MB.")
        file, media_type = File(safe_name(upload.filename), content), upload.content_type
    if not key or not (text.strip() or file):
        raise GatehouseError("Write a message first.")
    await visit.site.adapter.say(key, text, file, media_type)
    return visit.tell()


async def _press(visit: PageRequest) -> web.Response:
    await visit.site.adapter.press(visit.text("message"), visit.text("data"))
    return visit.tell()


async def _file(visit: PageRequest) -> web.Response:
    file = await visit.gateway.store.scan(transcript.file, str(visit.number("message")))
    if file is None:
        raise GatehouseError(f"Only the latest {transcript.KEPT_FILES} files are kept here.")
    # Never shown in place: a page that the agent wrote must not run as the console.
    disposition = f"attachment; filename*=UTF-8''{quote(safe_name(file.name))}"
    return web.Response(body=file.content, headers={"Content-Disposition": disposition})


ROUTES = {
    "GET chat": _page,
    "GET messages": _messages,
    "POST say": _say,
    "POST press": _press,
    "POST file": _file,
}
