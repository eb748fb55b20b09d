"""The Telegram Bot API on loopback."""

import asyncio
import itertools
import json
import math
import re
import time
from contextlib import suppress

from aiohttp import web

from tests.standins.chat import BotMessage, ChatStandIn
from tests.standins.telegram_html import Formatted
from tests.support import serve

ME = {"id": 4200, "is_bot": True, "first_name": "Gatehouse", "username": "gatehouse_bot"}


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.body = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


def require(condition, otherwise):
    if not condition:
        raise Refusal(400, f"Bad Request: {otherwise}")


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


class TelegramStandIn(ChatStandIn):
    platform = "telegram"
    token = "4200:AAstandin-0123456789abcdefghijklmnopq"
    group = "-1004200"

    def __init__(self):
        super().__init__()
        self.calls = []  # (method, parameters) of every request with the right token.
        self.pending = []  # Updates that the bot has not confirmed.
        self.scripted = {}  # Method -> a Refusal or a web.Response for its next call.
        self.privacy_mode = False
        self.hung = False  # Polls get no answer.
        self.webhook = {"url": ""}
        self.commands = []
        self.files = {}
        self._ids = itertools.count(100)
        self._updates, self._by_id, self._presses, self._last_edit = {}, {}, {}, {}
        self._threads, self._blocked, self._transports = set(), set(), set()
        self._poll = asyncio.Event()
        self._down_until = 0
        self._throttle, self._throttled = None, {}
        self._revoked = self._no_buttons = False

    async def start(self):
        app = web.Application(client_max_size=51_000_000)
        app.router.add_post("/bot{token}/{method}", self._handle)
        app.router.add_get("/file/bot{token}/documents/{id}", self._download)
        self._runner, self.url = await serve(app)

    async def stop(self):
        await self._runner.cleanup()

    def settings(self):
        return {"token": self.token, "base_url": f"{self.url}/bot"}

    def user(self, number):
        return str(1000 + number)

    def new_thread(self):
        thread = str(next(self._ids))
        self._threads.add(thread)
        return thread

    def delete_thread(self, thread):
        self._threads.remove(thread)

    async def say(
        self, user, text, /, *, chat=None, thread="", mention=True, reply_to=None, file=None,
        bot=False, age=0, **more,
    ):  # fmt: skip
        chat = chat or user
        handle = f"@{ME['username']}" if chat != user and mention else ""
        entities = []
        if command := re.match(r"/\w+", text):
            text = command[0] + handle + text[command.end() :]
            entities = [{"type": "bot_command", "offset": 0, "length": len(command[0] + handle)}]
        elif handle:
            text = f"{handle} {text}"
            entities = [{"type": "mention", "offset": 0, "length": len(handle)}]
        message = self.envelope(user, chat, thread)
        message["date"] -= int(age)
        message["from"]["is_bot"] = bot
        if file:
            message |= {"caption": text, "caption_entities": entities, **self._media(*file)}
        else:
            message |= {"text": text, "entities": entities}
        if reply_to:
            message["reply_to_message"] = self._wire(reply_to)
        elif thread:
            opening = {"message_id": int(thread), "from": ME, "forum_topic_created": {"name": "A"}}
            message["reply_to_message"] = self.envelope(user, chat, thread) | opening
        return self.push(message=message | more)

    def said(self, event):
        """What `say` sent, as a reply to it would carry it."""
        return self._updates[event]["message"]

    def envelope(self, user, chat=None, thread=""):
        """A message with no content yet."""
        chat = int(chat or user)
        return {
            "message_id": next(self._ids),
            "date": int(time.time()),
            "from": {"id": int(user), "is_bot": False, "first_name": f"Person {user}"},
            "chat": {"id": chat, "type": "private" if chat > 0 else "supergroup"},
            **({"message_thread_id": int(thread), "is_topic_message": True} if thread else {}),
        }

    def push(self, **content):
        """Queue any update, well formed or not."""
        update = {"update_id": next(self._ids), **content}
        self._updates[str(update["update_id"])] = update
        self.pending.append(update)
        self._poll.set()
        return str(update["update_id"])

    async def redeliver(self, event):
        self.pending.append({**self._updates[event], "again": True})
        self._poll.set()

    async def press(self, user, message, label):
        data = next(d for name, d in message.old_buttons.items() if label.lower() in name.lower())
        query = {"id": str(next(self._ids)), "from": self.envelope(user)["from"], "data": data}
        self._presses[query["id"]] = user
        return self.push(callback_query=query | {"message": self._wire(message)})

    def throttle(self, seconds, *, after=0):
        self._throttle = (seconds, after)

    def outage(self, seconds):
        self._down_until = time.monotonic() + seconds
        while self._transports:
            if transport := self._transports.pop():  # None if its client had gone already.
                transport.abort()

    def refuse_buttons(self):
        self._no_buttons = True

    def block(self, user):
        self._blocked.add(user)

    def revoke_token(self):
        self._revoked = True
        self._poll.set()

    def carry_on_from(self, message):
        """Take over a message that an earlier stand-in was sent, and repeat none of its ids."""
        self._ids = itertools.count(int(message.id) + 1000)
        self._last_edit[message.id] = ""
        self._post(message)

    def called(self, method):
        return [parameters for name, parameters in self.calls if name == method]

    def _media(self, name, media_type, content):
        media = {"file_id": f"file{next(self._ids)}", "file_size": len(content)}
        self.files[media["file_id"]] = content
        if media_type == "audio/ogg":
            return {"voice": media | {"mime_type": media_type, "duration": 1}}
        if media_type == "image/jpeg":
            return {"photo": [{"file_id": "thumbnail", "file_size": 1}, media]}
        return {"document": media | {"file_name": name, "mime_type": media_type}}

    def _wire(self, message):
        own = {"message_id": int(message.id), "from": ME, "text": message.text}
        return self.envelope(ME["id"], message.chat, message.thread) | own

    def _admit(self, request):
        self._transports.add(request.transport)
        if time.monotonic() < self._down_until:
            raise web.HTTPBadGateway(text="<html>Bad Gateway</html>")
        if self._revoked or request.match_info["token"] != self.token:
            raise Refusal(401, "Unauthorized")

    async def _handle(self, request):
        method = request.match_info["method"]
        self.send_attempts += method in ("sendMessage", "sendDocument", "sendPhoto")
        is_json = request.content_type == "application/json"
        parameters = await request.json() if is_json else dict(await request.post())
        for number in {"offset", "timeout"} & parameters.keys():  # A form holds only text.
            parameters[number] = int(parameters[number])
        try:
            self._admit(request)
            self.calls.append((method, parameters))
            if isinstance(scripted := self.scripted.pop(method, None), Refusal):
                raise scripted
            if scripted is not None:
                return scripted
            if method == "getUpdates":
                result = await self._get_updates(request, **parameters)
            else:
                result = getattr(self, "_" + re.sub("([A-Z])", r"_\1", method).lower())(
                    **parameters
                )
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])
        return web.json_response({"ok": True, "result": result})

    async def _download(self, request):
        self._admit(request)
        self.downloads += 1
        return web.Response(body=self.files[request.match_info["id"]])

    async def _get_updates(self, request, allowed_updates=(), offset=0, timeout=0):
        if self.webhook["url"]:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self.connections += not timeout
        self.pending = [u for u in self.pending if u["update_id"] >= offset or "again" in u]
        self._poll.set()
        mine = self._poll = asyncio.Event()
        if self.hung:
            await asyncio.Future()
        if timeout and not self.pending:
            with suppress(TimeoutError):
                await asyncio.wait_for(mine.wait(), timeout)
        self._admit(request)
        if mine is not self._poll:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        batch = self.pending[:100]
        for update in batch:
            update.pop("again", None)
        return batch

    def _get_me(self):
        return ME | {"can_read_all_group_messages": not self.privacy_mode}

    def _set_my_commands(self, commands):
        for entry in commands:
            require(re.fullmatch(r"[a-z0-9_]{1,32}", entry["command"]), "BOT_COMMAND_INVALID")
            require(1 <= len(entry["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        self.commands = commands
        return True

    def _set_webhook(self, url, secret_token, allowed_updates):
        require(url.startswith("https://"), "bad webhook: An HTTPS URL must be provided")
        self.webhook = {"url": url}
        self.connections += 1
        return True

    def _delete_webhook(self):
        self.webhook = {"url": ""}
        return True

    def _get_webhook_info(self):
        return self.webhook

    def _get_file(self, file_id):
        require(file_id in self.files, "invalid file_id")
        require(len(self.files[file_id]) <= 20 << 20, "file is too big")
        return {"file_id": file_id, "file_path": f"documents/{file_id}"}

    def _answer_callback_query(self, callback_query_id, text=""):
        require(utf16(text) <= 200, "MESSAGE_TOO_LONG")
        require(callback_query_id in self._presses, "query is too old or query ID is invalid")
        self.toasts.append((self._presses.pop(callback_query_id), text))
        return True

    def _send_chat_action(self, chat_id, action, message_thread_id=""):
        return True

    def _send_message(self, chat_id, message_thread_id="", **content):
        return self._post(self._fill(self._blank(chat_id, message_thread_id), **content))

    def _send_document(self, chat_id, document, message_thread_id=""):
        message = self._blank(chat_id, message_thread_id)
        with document.file:
            message.file = (document.filename, document.file.read())
        require(message.file[1], "file must be non-empty")
        return self._post(message)

    def _send_photo(self, chat_id, photo, message_thread_id=""):
        return self._send_document(chat_id, photo, message_thread_id)

    def _edit_message_text(self, chat_id, message_id, **content):
        self._pace(str(chat_id))
        message = self._by_id.get(str(message_id))
        require(message and message.chat == str(chat_id), "message to edit not found")
        require(self._last_edit[message.id] != json.dumps(content), "message is not modified")
        self._fill(message, **content).edits += 1
        return self._wire(message)

    def _pace(self, chat):
        if (wait := self._throttled.get(chat, 0) - time.monotonic()) > 0:
            wait = math.ceil(wait)
            raise Refusal(429, f"Too Many Requests: retry after {wait}", retry_after=wait)

    def _blank(self, chat, thread):
        chat, thread = str(chat), str(thread)
        if self._throttle:
            seconds, after = self._throttle
            self._throttle = (seconds, after - 1) if after else None
            if not after:
                self._throttled[chat] = time.monotonic() + seconds
        self._pace(chat)
        require(re.fullmatch(r"-?\d+", chat), "chat not found")
        if chat in self._blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        require(not thread or thread in self._threads, "message thread not found")
        return BotMessage(str(next(self._ids)), chat, thread, "")

    def _fill(self, message, **content):
        try:
            formatted = Formatted(content["text"], content.get("parse_mode"))
        except ValueError as error:
            raise Refusal(400, f"Bad Request: can't parse entities: {error}") from None
        require(formatted.text.strip(" \t\r\n\xa0\u200b"), "message text is empty")
        require(utf16(formatted.text) <= 4096, "message is too long")
        rows = content.get("reply_markup", {}).get("inline_keyboard", [])
        require(all(len(row) <= 8 for row in rows), "REPLY_MARKUP_TOO_LONG")
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        for data in buttons.values():
            require(1 <= len(data.encode()) <= 64 and not self._no_buttons, "BUTTON_DATA_INVALID")
        message.text, message.buttons, message.pings = formatted.text, buttons, formatted.pings
        message.old_buttons |= buttons
        previews = not content.get("link_preview_options", {}).get("is_disabled")
        message.unfurls = previews and formatted.has_link
        self._last_edit[message.id] = json.dumps(content)
        return message

    def _post(self, message):
        self.messages.append(message)
        self._by_id[message.id] = message
        return self._wire(message)
