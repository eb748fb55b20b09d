"""The WhatsApp adapter."""

import asyncio
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

import aiohttp
import structlog
from msgspec import Meta, Struct

from adapters import downloads
from adapters.base import (
    Adapter,
    BadMarkup,
    Fatal,
    Limits,
    Permanent,
    RetryAfter,
    SendError,
    Sink,
    Unavailable,
)
from adapters.diagnosis import failure
from adapters.listener import listening
from adapters.whatsapp import markup, webhook
from adapters.whatsapp.api import UPLOAD_SECONDS, WINDOW_CLOSED, Api, WindowClosed
from adapters.whatsapp.window import Windows
from core.checks import Check
from core.config.platforms import WhatsappSettings
from core.errors import StoreError
from core.events import Attachment, Press
from core.people import Chat, Person
from core.replies import File, Reply
from pairing import ids

log = structlog.get_logger()
PLATFORM = "whatsapp"
MAX_UPLOAD_BYTES = 100_000_000
MAX_IMAGE_BYTES = 5_000_000
HEARTBEAT_SECONDS = 50
HOLD_SECONDS = 300
TERMS = (
    "Meta's business terms restrict general-purpose AI assistants on WhatsApp, and Meta may "
    "close the account. Read them before you rely on this."
)

_MEDIA_ORIGIN = "https://lookaside.fbsbx.com"
_IMAGES = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG": "image/png"}
_DOCUMENTS = re.compile(r"application/(?:pdf|msword|vnd\.ms-|vnd\.openxml)")
_REQUIRED = {
    "token": "ACCESS_TOKEN",
    "phone_number_id": "PHONE_NUMBER_ID",
    "app_secret": "APP_SECRET",
    "verify_token": "VERIFY_TOKEN",
}


class _Object(Struct):
    id: str
    display_phone_number: str = ""


class _Sent(Struct):
    messages: Annotated[list[_Object], Meta(min_length=1)]


class _Stored(Struct):
    url: str
    file_size: int | str = 0


class WhatsappAdapter(Adapter):
    name = PLATFORM
    limits = Limits(markup.MAX_TEXT, MAX_UPLOAD_BYTES)

    def __init__(self, settings: WhatsappSettings) -> None:
        self._settings = settings
        self._number = quote(settings.phone_number_id, safe="")
        self._api = Api(settings)
        self._windows: Windows | None = None
        self._unread: dict[str, str] = {}  # Person -> their last message.

    async def run(self, sink: Sink) -> None:
        settings = self._settings
        self._check_settings()
        if self._windows is None:
            log.warning(TERMS, platform=PLATFORM)
            self._windows = Windows(sink)
        routes = webhook.routes(settings, partial(self._take, sink, self._windows))
        host, port = settings.webhook_host, settings.webhook_port
        async with self._windows.receiving(), listening(routes, host, port, webhook.MAX_BODY_BYTES):
            while True:
                self._api.refused.clear()
                try:
                    await self._look_up_number("id")
                    sink.alive()
                except (Unavailable, RetryAfter) as error:  # Deliveries may still arrive.
                    sink.warn(str(error))
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._api.refused.wait()

    def _check_settings(self) -> None:
        missing = [name for key, name in _REQUIRED.items() if not getattr(self._settings, key)]
        if missing:
            names = ", ".join(f"WHATSAPP_CLOUD_{name}" for name in missing)
            raise Fatal(f"WhatsApp works only through Meta's Cloud API. Set {names}.")

    async def _look_up_number(self, fields: str) -> _Object:
        try:
            return await self._api.call("GET", self._number, _Object, params={"fields": fields})
        except (Permanent, BadMarkup):
            raise Fatal(
                "Meta does not know that phone number id. Set WHATSAPP_CLOUD_PHONE_NUMBER_ID to "
                "the id on the app's API Setup page, which is not the phone number."
            ) from None

    async def _take(self, sink: Sink, windows: Windows, batch: webhook.Batch) -> None:
        for status in batch.statuses:
            for problem in status.errors:
                person = await _identify(sink, status.recipient_id, status.recipient_user_id)
                if problem.code == WINDOW_CLOSED and sink.admits(person):
                    await windows.close(person.id)
                sink.warn(f"a message to {person.id} was dropped: {problem.title} ({problem.code})")
        events, names, policy = [], batch.names(), self._settings.dm_policy
        for each in batch.messages:
            if not each.is_for_the_bot or policy == "disabled":
                continue
            name = names.get(each.phone or each.from_user_id, "")
            sender = await _identify(sink, each.phone, each.from_user_id, name)
            if sink.admits(sender):
                await windows.heard(sender.id, each.timestamp)
                self._unread[sender.id] = each.id
            elif policy == "allowlist":
                continue
            events.append(each.event(sender))
        if events:
            await sink.receive(events)

    def split(self, reply: Reply) -> list[Reply]:
        return list(self.parts(reply))

    def parts(self, reply: Reply) -> Iterator[Reply]:
        return markup.parts(reply)

    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        if (windows := self._windows) is None:
            raise Unavailable("WhatsApp has not started yet")
        user = ids.normalize(PLATFORM, chat.id)
        if fault := ids.fault(PLATFORM, user):
            raise Permanent(fault)
        try:
            if await windows.is_closed(user):
                await self._hold(windows, user, part)
            content = await self._upload(part.file) if part.file else markup.message(part)
            try:
                return await self._post(user, content)
            except WindowClosed:
                await windows.close(user)
                raise RetryAfter(0) from None
        except StoreError as error:
            raise Unavailable(str(error)) from None

    async def _hold(self, windows: Windows, user: str, part: Reply) -> None:
        """Return once the person has written again. Meanwhile the message stays in the outbox."""
        settings = self._settings
        if part.buttons and not settings.template:
            raise Permanent("WhatsApp allows no message 24 hours after the person last wrote")
        if settings.template and not await windows.was_nudged(user):
            template = {"name": settings.template, "language": {"code": settings.template_language}}
            try:
                await self._post(user, {"type": "template", "template": template})
            except (Permanent, BadMarkup) as error:
                log.error("the template was refused", platform=PLATFORM, error=str(error))
            await windows.note_nudge(user)
        if not await windows.wait(user, HOLD_SECONDS):
            log.info("a message waits for the person to write, since 24 hours have passed")
            raise RetryAfter(0)  # A back-off would delay both its delivery and a stop.

    async def _post(self, user: str, content: dict[str, Any]) -> str:
        address = {"to": f"+{user}"} if user.isdecimal() else {"recipient": user}
        body = {"messaging_product": PLATFORM, **address, **content}
        sent = await self._api.call("POST", f"{self._number}/messages", _Sent, json=body)
        return sent.messages[0].id

    async def _upload(self, file: File) -> dict[str, Any]:
        if len(file.content) > MAX_UPLOAD_BYTES:
            raise Permanent(f"the file is larger than {MAX_UPLOAD_BYTES} bytes")
        if not file.content:
            return markup.message(Reply.plain(f"{file.name} is an empty file."))
        image = next(
            (kind for start, kind in _IMAGES.items() if file.content.startswith(start)), ""
        )
        image = image if len(file.content) <= MAX_IMAGE_BYTES else ""
        guess = mimetypes.guess_type(file.name)[0] or ""
        # Meta takes few types. Any other file goes as text, under its own name.
        media_type = image or (guess if _DOCUMENTS.match(guess) else "text/plain")
        form = aiohttp.FormData({"messaging_product": PLATFORM, "type": media_type})
        form.add_field("file", file.content, filename="file", content_type=media_type)
        path = f"{self._number}/media"
        stored = await self._api.call("POST", path, _Object, UPLOAD_SECONDS, data=form)
        if image:
            return {"type": "image", "image": {"id": stored.id}}
        return {"type": "document", "document": {"id": stored.id, "filename": file.name}}

    async def typing(self, chat: Chat) -> None:
        if message_id := self._unread.pop(chat.id, None):
            body = {
                "messaging_product": PLATFORM,
                "status": "read",
                "message_id": message_id,
                "typing_indicator": {"type": "text"},
            }
            await self._api.call("POST", f"{self._number}/messages", object, json=body)

    async def answer(self, press: Press, text: str) -> None:
        content = markup.message(Reply.plain(text)) | {"context": {"message_id": press.key}}
        await self._post(press.chat.id, content)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        stored = await self._api.call("GET", quote(attachment.ref, safe=""), _Stored)
        if str(stored.file_size).isdecimal() and int(stored.file_size) > limit:
            raise Permanent(f"it is over the limit of {round(limit / 2**20, 3):g} MB")
        origins = (_MEDIA_ORIGIN, self._settings.base_url)
        token, proxy = self._settings.token, self._settings.proxy
        return await downloads.fetch(stored.url, origins, limit, token, proxy=proxy)

    async def diagnose(self) -> list[Check]:
        try:
            self._check_settings()
            number = await self._look_up_number("id,display_phone_number")
        except SendError as error:
            return [failure("whatsapp account", error)]
        return [Check("whatsapp account", "ok", f"{number.display_phone_number}. {TERMS}")]

    async def close(self) -> None:
        await self._api.close()


async def _identify(sink: Sink, phone: str, user_id: str, name: str = "") -> Person:
    """Meta may leave out the phone number, so the one that came with a user id is remembered."""
    key, phone = f"phone/{user_id}", ids.normalize(PLATFORM, phone)
    known = (await sink.recall(key)).get(key, "") if user_id else ""
    people = [Person(PLATFORM, id, name) for id in (phone or known, user_id) if id]
    admitted = next(filter(sink.admits, people), None)
    if admitted and user_id and phone not in ("", known):
        await sink.remember(key, phone)
    return admitted or (people[0] if people else Person(PLATFORM, ""))
