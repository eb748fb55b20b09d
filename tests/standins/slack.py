"""Slack's Web API and Socket Mode, with its limits. The app is the one in the shipped manifest."""

import html
import itertools
import json
import math
import re
import time

import yaml
from aiohttp import web

from core.pacing import RateWindow
from tests.standins.chat import BotMessage
from tests.standins.sockets import ANSWER_SECONDS, SocketStandIn
from tests.support import ROOT

MANIFEST = yaml.safe_load((ROOT / "deploy/slack-manifest.yaml").read_text())
SCOPES = {
    "chat.postMessage": ["chat:write"],
    "chat.postEphemeral": ["chat:write"],
    "chat.update": ["chat:write"],
    "conversations.open": ["im:write"],
    "conversations.history": ["channels:history", "im:history"],
    "conversations.replies": ["channels:history", "im:history"],
    "conversations.info": ["channels:read", "groups:read"],
    "conversations.members": ["channels:read", "groups:read"],
    "users.conversations": ["channels:read", "groups:read", "im:read"],
    "users.info": ["users:read"],
    "files.info": ["files:read"],
    "files.getUploadURLExternal": ["files:write"],
    "files.completeUploadExternal": ["files:write"],
}


class Refusal(Exception):
    pass


def require(condition, error="invalid_blocks", **more):
    if not condition:
        raise Refusal({"ok": False, "error": error, **more})


def escaped(text):
    """As Slack passes on what a person typed."""
    return re.sub(r"https?://\S+", r"<\g<0>>", html.escape(text, quote=False))


class SlackStandIn(SocketStandIn):
    platform = "slack"
    token = "xoxb-1111111111-2222222222-standInBotTokenForTests"
    app_token = "xapp-1-A0000000001-3333333333-standinapptokenfortests"
    bot = "U0000BOT001"
    group = "C0000000001"

    def __init__(self):
        super().__init__()
        self.edits_a_minute, self._edits = 50, RateWindow(60)  # In the whole workspace.
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.unacknowledged = {}  # Envelope id -> an event that is retried on the next connection.
        self.acknowledged = []  # Ids from `say` and `press` that were answered in time.
        self.other_connections = 0
        self.said = {self.group: {}}  # Channel -> ts -> message, as history gives it.
        self.private = {}  # Channel -> its members.
        self.guests = set()
        self._events = {}
        self._sent = {}
        self._uploads = {}
        self._tickets = set()
        self._numbers = itertools.count(1)
        self._last_time = 0

    async def start(self):
        await self.listen(
            [
                web.get("/link/{ticket}", self._socket),
                web.get("/files-pri/{id}", self._download),
                web.post("/upload/{id}", self._upload),
                web.route("*", "/api/{method}", self._api),
            ]
        )

    def settings(self):
        return {"token": self.token, "app_token": self.app_token, "base_url": f"{self.url}/api/"}

    def user(self, number):
        return f"U{number:010}"

    def new_channel(self, members=None):
        """With `members`, it is private."""
        self.said[channel := f"C{next(self._numbers) + 1:010}"] = {}
        if members is not None:
            self.private[channel] = members
        return channel

    def link(self, event):
        channel = next(channel for channel, said in self.said.items() if event in said)
        return f"https://team.slack.com/archives/{channel}/p{event.replace('.', '')}"

    def new_thread(self):
        return self._store(self.group, "", user=self.user(0), text="a topic")["ts"]

    def delete_thread(self, thread):
        del self.said[self.group][thread]

    def revoke_token(self):
        self.revoked = True
        self.drop_sockets()

    def give_up_retries(self):
        """What Slack does five minutes after an event."""
        self.unacknowledged.clear()

    async def disconnect(self, reason):
        await self.push(self.sockets.pop(), {"type": "disconnect", "reason": reason})

    async def say(
        self, user, text, *, chat=None, thread="", mention=True, reply_to=None, file=None,
        bot=False, age=0, **more,
    ):  # fmt: skip
        in_group = chat not in (None, user)
        channel = chat if in_group else self._direct(user)
        if reply_to:  # The only way to reply is in a thread.
            thread = reply_to.thread or reply_to.id
        if text.startswith("/") and self.sockets and not (thread or bot or age or file):
            key = f"trigger.{next(self._numbers)}"
            command = {
                "command": MANIFEST["features"]["slash_commands"][0]["command"],
                "text": html.escape(text[1:], quote=False),
                "trigger_id": key,
                "channel_id": channel,
                "user_id": user,
                "user_name": f"user{user[-4:]}",
                "team_id": "T01",
            }
            return await self._emit(key, [("slash_commands", command)])
        fields = {"user": user, "text": f"<@{self.bot}> " * (in_group and mention) + escaped(text)}
        if bot:
            fields["bot_id"] = "B" + user[1:]
        if file:
            name, media_type, content = file
            self.files[key := f"F{next(self._numbers)}"] = content
            shared = {"id": key, "name": name, "mimetype": media_type, "size": len(content)}
            shared["url_private_download"] = f"{self.url}/files-pri/{key}"
            if media_type == "audio/ogg":
                shared["subtype"] = "slack_audio"
            fields |= {"subtype": "file_share", "files": [shared]}
        return await self._announce(channel, self._store(channel, thread, age, **fields | more))

    async def redeliver(self, event):
        await self._emit(event, self._events[event], attempt=1)

    async def press(self, user, message, label):
        channel = self._channel(message.chat)
        action = {"type": "button", "action_id": "a", "block_id": "b", "action_ts": self._now()}
        payload = {
            "type": "block_actions",
            "team": {"id": "T01"},
            "user": {"id": user, "username": f"user{user[-4:]}"},
            "channel": {"id": channel},
            "container": {"type": "message", "message_ts": message.id, "channel_id": channel},
            "message": self.said[channel][message.id],
            "actions": [action | {"value": self.button(message, label)}],
        }
        return await self._emit(action["action_ts"], [("interactive", payload)])

    def _now(self, age=0):
        self._last_time = max(self._last_time + 1, time.time_ns() // 1000)
        seconds, fraction = divmod(self._last_time - int(age * 10**6), 10**6)
        return f"{seconds}.{fraction:06}"

    def _direct(self, user):
        self.said.setdefault("D" + user[1:], {})
        return "D" + user[1:]

    def _channel(self, chat):
        return self._direct(chat) if chat.startswith("U") else chat

    def _store(self, channel, thread, age=0, **fields):
        message = {"type": "message", "ts": self._now(age), **fields}
        if thread:
            parent = self.said[channel][thread]
            parent |= {"thread_ts": thread, "reply_count": parent.get("reply_count", 0) + 1}
            message |= {"thread_ts": thread, "parent_user_id": parent["user"]}
        self.said[channel][message["ts"]] = message
        return message

    async def _announce(self, channel, message):
        event = message | {"channel": channel}
        events = [event | {"channel_type": "im" if channel[0] == "D" else "channel"}]
        if channel[0] != "D" and f"<@{self.bot}>" in message["text"]:
            events.append(event | {"type": "app_mention"})
        return await self.emit_events(message["ts"], *events)

    async def emit_events(self, key, *events):
        outer = {"type": "event_callback", "team_id": "T01"}
        return await self._emit(key, [("events_api", outer | {"event": e}) for e in events])

    async def _emit(self, key, payloads, attempt=0):
        self._events[key] = payloads
        for kind, payload in payloads:
            envelope = {"type": kind, "payload": payload, "envelope_id": str(next(self._numbers))}
            if kind == "events_api":  # Presses and commands are never retried.
                envelope["retry_attempt"] = attempt
                self.unacknowledged[envelope["envelope_id"]] = envelope
            self._sent[envelope["envelope_id"]] = (key, time.monotonic())
            if self.sockets:
                await self.push(self.sockets[-1], envelope)
        return key

    async def _socket(self, request):
        if request.match_info["ticket"] not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(request.match_info["ticket"])
        socket = web.WebSocketResponse(timeout=0.2)
        await socket.prepare(request)
        count = len(self.sockets) + self.other_connections + 1
        await self.push(socket, {"type": "hello", "num_connections": count})
        for envelope in list(self.unacknowledged.values()):
            await self.push(socket, envelope | {"retry_attempt": 1})
        self.sockets.append(socket)
        self.connections += 1
        try:
            async for text in socket:
                envelope_id = text.json()["envelope_id"]
                key, at = self._sent[envelope_id]
                if (
                    self.unacknowledged.pop(envelope_id, None)
                    or time.monotonic() - at < ANSWER_SECONDS
                ):
                    self.acknowledged.append(key)
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    async def _download(self, request):
        self.downloads += 1
        if self.revoked or request.headers.get("Authorization") != f"Bearer {self.token}":
            raise web.HTTPFound("/signin")
        content = self.files.get(request.match_info["id"])
        return web.Response(status=404) if content is None else web.Response(body=content)

    async def _upload(self, request):
        self._uploads[request.match_info["id"]].append(await request.read())
        return web.Response(text="OK")

    async def _api(self, request):
        method = request.match_info["method"]
        self.calls.append(method)
        is_json = request.content_type == "application/json" and request.can_read_body
        body = {**request.query, **(await request.json() if is_json else await request.post())}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            require(token in (self.token, self.app_token), "invalid_auth")
            is_apps = method == "apps.connections.open"
            require(is_apps == (token == self.app_token), "not_allowed_token_type")
            require(is_apps or not self.revoked, "token_revoked")
            for scope in SCOPES.get(method, ()):
                require(scope in self.scopes, "missing_scope", needed=scope)
            answer = {"ok": True, **await self._call(method, body)}
        except Refusal as refusal:
            answer = refusal.args[0]
        if seconds := answer.pop("retry_after", None):
            return web.json_response(answer, status=429, headers={"Retry-After": str(seconds)})
        return web.json_response(answer, headers={"x-oauth-scopes": ",".join(self.scopes)})

    async def _call(self, method, body):
        channel = body.get("channel") or body.get("channel_id")
        require(channel is None or channel in self.said, "channel_not_found")
        match method:
            case "auth.test":
                return {"user_id": self.bot, "bot_id": "B0000BOT001", "team_id": "T01"}
            case "apps.connections.open":
                self._tickets.add(ticket := f"ticket{next(self._numbers)}")
                return {"url": f"{self.url.replace('http', 'ws')}/link/{ticket}"}
            case "users.info":
                who = {"team_id": "T01", "is_restricted": body["user"] in self.guests}
                return {"user": {"name": f"user{body['user'][-4:]}", **who}}
            case "conversations.info":
                return {
                    "channel": {"is_private": channel in self.private, "context_team_id": "T01"}
                }
            case "conversations.members":
                return {"members": self.private.get(channel, [])}
            case "users.conversations":
                user = {c: {"user": "U" + c[1:]} for c in self.said if c[0] == "D"}
                return {"channels": [{"id": c, **user.get(c, {})} for c in self.said]}
            case "conversations.open":
                return {"channel": {"id": self._direct(body["users"])}}
            case "conversations.history" | "conversations.replies":
                require(channel[0] != "G", "missing_scope", needed="mpim:history")  # A group DM.
                return self._history(self.said[channel], body)
            case "chat.postMessage":
                return {"ts": await self._post(channel, body)}
            case "chat.postEphemeral":
                self.toasts.append(
                    (body["user"], self._show(BotMessage("", "", "", ""), body).text)
                )
                return {}
            case "chat.update":
                seconds = math.ceil(self._edits.wait(self.edits_a_minute, time.monotonic()))
                require(not seconds, "ratelimited", retry_after=seconds)
                self._edits.note(time.monotonic())
                require(body["ts"] in self.said[channel], "message_not_found")
                require(len(body["text"].encode()) <= 4000, "msg_too_long")
                self._show(next(m for m in self.messages if m.id == body["ts"]), body).edits += 1
                edit = {"type": "message", "subtype": "message_changed", "channel": channel}
                await self.emit_events(ts := self._now(), edit | {"ts": ts})
                return {"ts": body["ts"]}
            case "files.info":
                require((key := body["file"]) in self.files, "file_not_found")
                return {
                    "file": {"name": f"{key}.png", "url_private": f"{self.url}/files-pri/{key}"}
                }
            case "files.getUploadURLExternal":
                require(int(body["length"]) > 0, "invalid_arguments")
                self._uploads[key := f"F{next(self._numbers)}"] = [body["filename"]]
                return {"file_id": key, "upload_url": f"{self.url}/upload/{key}"}
            case "files.completeUploadExternal":
                files = json.loads(body["files"])
                await self._post(channel, body, tuple(self._uploads.pop(files[0]["id"])))
                return {"files": files}
        raise Refusal({"ok": False, "error": "unknown_method"})

    def _history(self, said, query):
        latest = query.get("latest", "9")
        later = [m for ts, m in sorted(said.items()) if query["oldest"] < ts < latest]
        if thread := query.get("ts"):
            require(thread in said, "thread_not_found")
            found = [said[thread]]
            found += [m for m in later if m.get("thread_ts") == thread != m["ts"]]
        else:
            found = [m for m in later if m.get("thread_ts", m["ts"]) == m["ts"]][::-1]
        start = int(query.get("cursor", 0))
        end = start + int(query["limit"])
        cursor = str(end) if end < len(found) else ""
        return {"messages": found[start:end], "response_metadata": {"next_cursor": cursor}}

    async def _post(self, channel, body, file=None):
        chat = "U" + channel[1:] if channel[0] == "D" else channel
        seconds = self.count_send(chat)
        require(not seconds, "ratelimited", retry_after=seconds)
        require(chat not in self.blocked, "user_disabled")
        thread = body.get("thread_ts", "")
        require(not thread or thread in self.said[channel], "thread_not_found")
        shown = BotMessage("", chat, thread, "", file=file)
        if not file:
            self._show(shown, body)
        own = {"user": self.bot, "bot_id": "B0000BOT001", "text": body.get("text", "")}
        message = self._store(channel, thread, **own)
        shown.id = message["ts"]
        self.messages.append(shown)
        return await self._announce(channel, message)

    def _show(self, shown, body):
        blocks, fallback = body.get("blocks"), body.get("text", "")
        require(blocks or fallback, "no_text")
        require(len(blocks or ()) <= 50)
        lines, buttons, spans = [], [], []
        for block in blocks or ():
            require(block["type"] in ("rich_text", "actions") and block["elements"])
            if block["type"] == "actions":
                require(len(block["elements"]) <= 25 and not self.buttons_refused)
                buttons += block["elements"]
                continue
            for part in block["elements"]:
                require(part["elements"] and all(span.get("text") for span in part["elements"]))
                spans += part["elements"]
                lines.append("".join(span["text"] for span in part["elements"]))
        require(len({button["action_id"] for button in buttons}) == len(buttons))
        require(all(0 < len(b["text"]["text"]) <= 75 and len(b["value"]) <= 2000 for b in buttons))
        require(all(button.get("style") in (None, "primary", "danger") for button in buttons))
        shown.text = "\n".join(lines) if blocks else html.unescape(fallback[:40000])
        if blocks is not None:  # An edit without them keeps the old ones.
            shown.buttons = {button["text"]["text"]: button["value"] for button in buttons}
            shown.old_buttons |= shown.buttons
        names = body.get("link_names") or body.get("parse") == "full"
        shown.pings |= bool(re.search("<[@!]", fallback) or (names and "@" in fallback))
        shown.pings |= any(span["type"] not in ("text", "link") for span in spans)
        previews = body.get("unfurl_links") is not False or body.get("unfurl_media") is not False
        shown.unfurls |= previews and "://" in shown.text + fallback
        return shown
