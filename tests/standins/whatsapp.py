"""Meta's side of the Cloud API: the Graph endpoints, and signed deliveries with retries."""

import asyncio
import hmac
import itertools
import json
import re
import time

import aiohttp
from aiohttp import web

from tests.ports import free_port
from tests.standins.chat import BotMessage, ChatStandIn
from tests.support import serve

NUMBER = "100200300"
_MARKED = re.compile(r"```((?s:.+?))```|`(.+?)`|(?<![^\W_])([*_~])(\S(?:.*?\S)?)\3(?![^\W_])")


def shown(text):
    """The text as a phone shows it."""
    return _MARKED.sub(lambda m: m[1] or m[2] or shown(m[4]), text).replace("\u200b", "")


class Refusal(Exception):
    def __init__(self, status, code, message, **headers):
        error = {"error": {"code": code, "message": message}}
        self.response = web.json_response(error, status=status, headers=headers)


def require(condition, what):
    if not condition:
        raise Refusal(400, 131009, f"Parameter value is not valid: {what}")


def within(text, limit):
    return text.strip() and len(text.encode("utf-16-le")) // 2 <= limit


class WhatsappStandIn(ChatStandIn):
    platform = "whatsapp"
    token = "EAAGstandin0token0for0tests"
    secret = "app-secret-for-tests"
    group = None
    lacks = frozenset({"edits", "groups", "threads", "a connection"})

    def __init__(self):
        super().__init__()
        self.port = free_port()
        self.webhook = f"http://127.0.0.1:{self.port}/whatsapp/webhook"
        self.templates, self.posts = [], []
        self.last_wrote = {}
        self.undelivered = asyncio.Queue()
        self._ids = itertools.count(1)
        self._events, self._media, self._blocked = {}, {}, set()
        self._throttle, self._throttled = None, {}
        self._down_until = 0
        self._revoked = self._no_buttons = False

    async def start(self):
        app = web.Application(middlewares=[self._guard], client_max_size=2**27)
        app.router.add_get("/files/{id}", self._file)
        app.router.add_get("/{version}/{id}", self._look_up)
        app.router.add_post(f"/{{version}}/{NUMBER}/messages", self._message)
        app.router.add_post(f"/{{version}}/{NUMBER}/media", self._upload)
        self._runner, self.url = await serve(app)
        self.client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        self._delivering = asyncio.create_task(self._deliver())

    async def stop(self):
        self._delivering.cancel()
        await asyncio.gather(self._delivering, return_exceptions=True)
        await self.client.close()
        await self._runner.cleanup()

    def settings(self):
        return {
            "enabled": True,
            "token": self.token,
            "base_url": self.url,
            "phone_number_id": NUMBER,
            "app_secret": self.secret,
            "verify_token": "verify-for-tests",
            "webhook_port": self.port,
        }

    def user(self, number):
        return f"1555010{number:04}"

    def incoming(self, user, age=0, **content):
        """One message, as a delivery holds it."""
        sender = {"from": user} if user.isdecimal() else {"from_user_id": user}
        stamp = str(int(time.time() - age))
        return {"id": f"wamid.in{next(self._ids)}", "timestamp": stamp, **sender, **content}

    def delivery(self, *messages, number=NUMBER, **more):
        contacts = [{"wa_id": m["from"], "profile": {"name": "P"}} for m in messages if "from" in m]
        value = {"metadata": {"phone_number_id": number}, "contacts": contacts, **more}
        change = {"field": "messages", "value": value | {"messages": messages}}
        entry = {"id": "1", "changes": [change]}
        return json.dumps({"object": "whatsapp_business_account", "entry": [entry]}).encode()

    async def post(self, body, secret=None):
        """Make one attempt at a delivery. Returns the status and the text."""
        signature = hmac.new((secret or self.secret).encode(), body, "sha256").hexdigest()
        headers = {"X-Hub-Signature-256": f"sha256={signature}"}
        async with self.client.post(self.webhook, data=body, headers=headers) as response:
            return response.status, await response.text()

    async def say(self, user, text, *, chat=None, reply_to=None, file=None, age=0, **more):
        assert chat is None
        content = {"type": "text", "text": {"body": text}}
        if file:
            name, media_type, data = file
            kind = "image" if media_type.startswith("image/") else "document"
            media = {"id": self._store(data), "mime_type": media_type, "caption": text}
            content = {"type": kind, kind: media | ({} if kind == "image" else {"filename": name})}
        if reply_to:
            content["context"] = {"id": reply_to.id}
        return self._queue(user, self.incoming(user, age, **content | more))

    async def redeliver(self, event):
        self.undelivered.put_nowait(self._events[event])

    async def press(self, user, message, label):
        title, data = next(item for item in message.old_buttons.items() if label in item[0].lower())
        kind = "list_reply" if len(message.old_buttons) > 3 else "button_reply"
        choice = {"type": kind, kind: {"id": data, "title": title}}
        content = {"type": "interactive", "interactive": choice, "context": {"id": message.id}}
        self._queue(user, self.incoming(user, **content))

    def throttle(self, seconds, *, after=0):
        self._throttle = [seconds, after]

    def outage(self, seconds):
        self._down_until = time.monotonic() + seconds

    def refuse_buttons(self):
        self._no_buttons = True

    def block(self, user):
        self._blocked.add(user)

    def revoke_token(self):
        self._revoked = True

    def new_thread(self):
        raise NotImplementedError

    def delete_thread(self, thread):
        raise NotImplementedError

    def _queue(self, user, message):
        self.last_wrote[user] = int(message["timestamp"])
        self._events[message["id"]] = self.delivery(message)
        self.undelivered.put_nowait(self._events[message["id"]])
        return message["id"]

    async def _deliver(self):
        while True:
            body = await self.undelivered.get()
            while not await self._accepted(body):
                await asyncio.sleep(0.05)
            self.undelivered.task_done()

    async def _accepted(self, body):
        try:
            return (await self.post(body))[0] == 200
        except aiohttp.ClientError:
            return False

    def _store(self, data):
        self._media[id := f"9{next(self._ids)}"] = data
        return id

    @web.middleware
    async def _guard(self, request, handler):
        try:
            if time.monotonic() < self._down_until:
                return web.Response(status=502, text="<html>Bad Gateway</html>")
            if self._revoked or request.headers.get("Authorization") != f"Bearer {self.token}":
                raise Refusal(401, 190, f"Malformed access token {self.token}")
            return await handler(request)
        except Refusal as refusal:
            return refusal.response

    async def _look_up(self, request):
        id = request.match_info["id"]
        if id in self._media:
            size = len(self._media[id])
            return web.json_response({"url": f"{self.url}/files/{id}", "file_size": size})
        if id != NUMBER:
            raise Refusal(400, 100, "Unsupported get request")
        self.connections += request.query["fields"] == "id"
        return web.json_response({"id": id, "display_phone_number": "+1 555-010-0000"})

    async def _file(self, request):
        self.downloads += 1
        return web.Response(body=self._media[request.match_info["id"]])

    async def _upload(self, request):
        form = await request.post()
        require(form["messaging_product"] == "whatsapp", "messaging_product")
        require(form["file"].content_type != "application/octet-stream", "file type")
        with form["file"].file as file:
            return web.json_response({"id": self._store(file.read())})

    async def _message(self, request):
        body = await request.json()
        require(body["messaging_product"] == "whatsapp", "messaging_product")
        if body.get("status") == "read":
            return web.json_response({"success": True})
        self.send_attempts += 1
        self.posts.append(body)
        user = body["to"].removeprefix("+") if "to" in body else body["recipient"]
        require(user.isdecimal() == ("to" in body), "recipient")
        self._pace(user)
        if user in self._blocked:
            raise Refusal(400, 131026, "Message undeliverable")
        message = BotMessage(f"wamid.out{next(self._ids)}", user, "", "")
        if body["type"] == "template":
            self.templates.append((user, body["template"]["name"]))
        elif time.time() - self.last_wrote.get(user, time.time()) > 86400:
            # Meta says yes, and reports the failure later.
            errors = [{"code": 131047, "title": "Re-engagement message"}]
            status = {"id": message.id, "status": "failed", "recipient_id": user, "errors": errors}
            self.undelivered.put_nowait(self.delivery(statuses=[status]))
        elif "context" in body:
            self.toasts.append((user, shown(body["text"]["body"])))
        else:
            self._fill(message, body["type"], body[body["type"]])
            self.messages.append(message)
        return web.json_response({"messages": [{"id": message.id}]})

    def _pace(self, user):
        if self._throttle:
            self._throttle[1] -= 1
            if self._throttle[1] < 0:
                self._throttled[user], self._throttle = time.monotonic() + self._throttle[0], None
        if (left := self._throttled.get(user, 0) - time.monotonic()) > 0:
            raise Refusal(400, 131056, "Pair rate limit", **{"Retry-After": str(int(left) + 1)})

    def _fill(self, message, kind, content):
        if kind == "text":
            require(within(content["body"], 4096), "text")
            message.text, message.unfurls = shown(content["body"]), content.get("preview_url")
        elif kind == "interactive":
            require(within(content["body"]["text"], 1024) and not self._no_buttons, "interactive")
            if content["type"] == "button":
                keys, most, title = [b["reply"] for b in content["action"]["buttons"]], 3, 20
            else:
                keys, most, title = content["action"]["sections"][0]["rows"], 10, 24
            require(0 < len(keys) <= most and all(within(k["title"], title) for k in keys), "keys")
            message.text = shown(content["body"]["text"])
            message.buttons = message.old_buttons = {key["title"]: key["id"] for key in keys}
        else:
            message.file = content.get("filename", "image"), self._media[content["id"]]
