"""The Telegram adapter."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import structlog
from msgspec import Struct
from telegram import InputFile

from adapters import splitting
from adapters.base import COMMANDS, Adapter, Fatal, Limits, Permanent, SendError, Sink
from adapters.diagnosis import misplaced_names
from adapters.splitting import clip
from adapters.telegram import markup, receiving
from adapters.telegram.api import TRANSFER_SECONDS, Api, Moved, NothingToDo, check_size
from adapters.telegram.updates import PLATFORM, User, query_id
from core.checks import Check
from core.config.platforms import TelegramSettings
from core.events import Attachment, Press
from core.people import Chat
from core.replies import File, Reply

MAX_UPLOAD_BYTES = 50_000_000
MAX_PHOTO_BYTES = 10_000_000
MAX_TOAST = 200
BUTTONS_IN_A_ROW = 2  # More would cut their labels short on a phone.

_ID = re.compile(r"-?[0-9]+")
_PHOTO_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")

log = structlog.get_logger()


class _Sent(Struct):
    message_id: int


class _Stored(Struct):
    file_path: str
    file_size: int = 0


class TelegramAdapter(Adapter):
    name = PLATFORM
    limits = Limits(
        markup.MAX_TEXT,
        MAX_UPLOAD_BYTES,
        edit_seconds=1.0,
        group_edit_seconds=3.0,
        shared_edit_seconds=0.07,  # It allows a bot about 30 messages a second in all.
    )

    def __init__(self, settings: TelegramSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._menu_is_set = False

    async def run(self, sink: Sink) -> None:
        if fault := self._settings.fault:
            raise Fatal(fault)
        me = await self._api.call("getMe", User)
        menu = asyncio.create_task(self._set_menu())
        try:
            if self._settings.webhook_url:
                await receiving.serve_webhook(self._api, sink, me, self._settings)
            else:
                await receiving.poll(self._api, sink, me)
        finally:
            menu.cancel()

    async def _set_menu(self) -> None:
        if self._menu_is_set:
            return
        commands = [
            {"command": name.replace("-", "_"), "description": clip(description, 256)}
            for name, description in COMMANDS  # One name with a dash would void the menu.
        ]
        try:
            self._menu_is_set = await self._api.call("setMyCommands", bool, commands=commands)
        except SendError as error:
            log.warning("command menu not set", platform=PLATFORM, error=str(error))

    def split(self, reply: Reply) -> list[Reply]:
        return list(self.parts(reply))

    def parts(self, reply: Reply) -> Iterator[Reply]:
        parts = splitting.parts(reply, markup.MAX_TEXT, markup.measure)
        return splitting.without_blanks(parts, lambda part: markup.render(part.blocks).blank)

    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        try:
            return await self._send(chat, part)
        except Moved as moved:
            log.warning("group has a new id", platform=PLATFORM, old=chat.id, new=moved.chat_id)
            return await self._send(Chat(PLATFORM, str(moved.chat_id)), part)

    async def _send(self, chat: Chat, part: Reply) -> str:
        if part.file:
            sent = await self._upload(chat, part.file)
        else:
            sent = await self._api.call("sendMessage", _Sent, **_address(chat), **_content(part))
        return str(sent.message_id)

    async def _upload(self, chat: Chat, file: File) -> _Sent:
        check_size(len(file.content), MAX_UPLOAD_BYTES)
        name = re.sub(r'[\x00-\x1f\x7f"\\/\ud800-\udfff]', "_", file.name) or "file"
        if not file.content:  # Telegram refuses those.
            notice = _content(Reply.plain(f"{name} is an empty file."))
            return await self._api.call("sendMessage", _Sent, **_address(chat), **notice)
        upload = InputFile(file.content, name)
        if file.content.startswith(_PHOTO_SIGNATURES) and len(file.content) <= MAX_PHOTO_BYTES:
            try:
                return await self._api.call(
                    "sendPhoto", _Sent, TRANSFER_SECONDS, **_address(chat), photo=upload
                )
            except Permanent as refusal:  # A tall screenshot, say, can still go as a document.
                if not re.search("photo|image", str(refusal), re.IGNORECASE):
                    raise
        return await self._api.call(
            "sendDocument", _Sent, TRANSFER_SECONDS, **_address(chat), document=upload
        )

    async def edit(self, chat: Chat, message_id: str, part: Reply) -> None:
        with suppress(NothingToDo):
            await self._api.call(
                "editMessageText", object, chat_id=chat.id, message_id=message_id, **_content(part)
            )

    async def typing(self, chat: Chat) -> None:
        await self._api.call("sendChatAction", bool, **_address(chat), action="typing")

    async def answer(self, press: Press, text: str) -> None:
        with suppress(NothingToDo):
            await self._api.call(
                "answerCallbackQuery",
                bool,
                callback_query_id=query_id(press),
                text=clip(text, MAX_TOAST),
            )

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        check_size(attachment.size, limit)
        stored = await self._api.call("getFile", _Stored, file_id=attachment.ref)
        check_size(stored.file_size, limit)
        return await self._api.fetch(stored.file_path, limit)

    async def diagnose(self) -> list[Check]:
        fix = "use the numeric id, which `gatehouse pairing list` and /whoami show"
        return misplaced_names(PLATFORM, self._settings, _ID, fix) + await self._examine()

    async def _examine(self) -> list[Check]:
        if fault := self._settings.fault:
            return [Check("telegram settings", "failure", "they cannot work", fault)]
        try:
            me = await self._api.call("getMe", User)
            webhook = await self._api.call("getWebhookInfo", receiving.WebhookInfo)
        except Fatal as error:
            return [Check("telegram token", "failure", "the bot cannot sign in", str(error))]
        except SendError as error:
            fix = "check the network, and platforms.telegram.proxy and base_url"
            return [Check("telegram connection", "failure", str(error), fix)]
        token = Check("telegram token", "ok", f"signed in as @{me.username}")
        return [token, _privacy(me), self._delivery(webhook)]

    def _delivery(self, webhook: receiving.WebhookInfo) -> Check:
        name, wanted = "telegram delivery", self._settings.webhook_url
        if webhook.url and not wanted:
            return Check(name, "failure", receiving.FOREIGN_WEBHOOK, receiving.FOREIGN_WEBHOOK_FIX)
        if webhook.url != wanted:
            return Check(name, "warning", "the webhook is not registered", "start the gateway")
        if wanted and webhook.problem:
            fix = "check that webhook_url leads to webhook_host and webhook_port over HTTPS"
            return Check(name, "failure", webhook.problem, fix)
        return Check(name, "ok", "by webhook" if wanted else "by long polling")

    async def close(self) -> None:
        await self._api.close()


def _privacy(me: User) -> Check:
    if me.can_read_all_group_messages:
        return Check("telegram privacy mode", "ok", "off: the bot hears mentions in groups")
    return Check(
        "telegram privacy mode",
        "warning",
        "on: in groups the bot may hear only commands and replies to it",
        "send /setprivacy to @BotFather, choose Disable, then add the bot to each group again",
    )


def _address(chat: Chat) -> dict[str, Any]:
    return {"chat_id": chat.id, "message_thread_id": chat.thread or None}


def _content(part: Reply) -> dict[str, Any]:
    rendered = markup.render(part.blocks)
    content: dict[str, Any] = {"link_preview_options": {"is_disabled": True}}
    if rendered.blank:
        content["text"] = "…"
    elif rendered.entities:
        content |= {"text": rendered.html, "parse_mode": "HTML"}
    else:
        content["text"] = rendered.visible
    if part.buttons:  # An edit that names no buttons removes them.
        keys = [{"text": button.label, "callback_data": button.data} for button in part.buttons]
        rows = [keys[n : n + BUTTONS_IN_A_ROW] for n in range(0, len(keys), BUTTONS_IN_A_ROW)]
        content["reply_markup"] = {"inline_keyboard": rows}
    return content
