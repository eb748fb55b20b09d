"""Discord's HTTP API and gateway socket, with its limits."""

import json
import re
import time
from datetime import UTC, datetime

from aiohttp import web

from tests.standins.chat import BotMessage
from tests.standins.sockets import ANSWER_SECONDS, SocketStandIn

EPOCH_MS = 1420070400000
CONTENT_INTENT, CONTENT_FLAG = 1 << 15, 1 << 19
READ = 1 << 10 | 1 << 16
EPHEMERAL, SUPPRESS_EMBEDS = 1 << 6, 1 << 2
MARKUP = re.compile(
    r"\\(?P<escaped>[^0-9A-Za-z\s])"
    r"|```(?:[\w+#.-]+\n|\n)?(?P<block>.+?)\n?```"
    r"|`` (?P<wide>.+?) ``|`(?P<code>[^`]+)`"
    r"|<(?P<link>(?:https?://|mailto:)[^\s>]+)>|(?P<bare>https?://[^\s<]+)"
    r"|(?P<mark>\*\*|__|~~|\|\||\*|\b_)(?P<inner>(?:\\.|[^\\])+?)(?P=mark)(?!\*)"
    r"|\[(?P<label>[^\]\n]+)\]\(<?https?://[^\s)]+\)"
    r"|^(?:>|#{1,3}|-#) ",
    re.DOTALL | re.MULTILINE,
)


def visible(content):
    """What the client shows of a message."""

    def show(found):
        if found["inner"]:
            return visible(found["inner"])
        return next(filter(None, found.groups()), "")

    return MARKUP.sub(show, content)


def reply(body, status=200, **headers):
    # discord.py parses a body only if its type has no charset.
    headers = {"Content-Type": "application/json", "Via": "1.1 google", **headers}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.response = reply({"code": code, "message": message}, status)


def require(condition, status=400, code=50035, message="Invalid Form Body"):
    if not condition:
        raise Refusal(status, code, message)


class DiscordStandIn(SocketStandIn):
    platform = "discord"
    token = "OTAwMDAwMDAwMDAwMDAwMDAx.Gstand.in-token-for-tests-0123456789abcdefgh"
    bot = "900000000000000001"
    bot_role = "900000000000000002"
    guild = "800000000000000001"
    group = "700000000000000001"

    def __init__(self):
        super().__init__()
        self.limited_until = 0  # By the global rate limit.
        self.content_intent = True  # As set in the Developer Portal.
        self.permissions = (1 << 50) - 1 - 8
        self.heartbeat_ms = 41250
        self.roles = {}  # Person -> role ids.
        self.commands = set()
        self.identifies = 0
        self.acknowledged = []  # Ids of interactions that were answered in time.
        self.rights = {self.guild: READ}  # Role -> permissions. The server's id is @everyone's.
        self.channels = {}
        self.new_channel(self.group)
        self._said = {}  # Every message, as history gives it.
        self._events = {}
        self._interactions = {}
        self._nonces = {}
        self._session = None
        self._last_id = 0

    async def start(self):
        await self.listen(
            [
                web.get("/gateway/", self._socket),
                web.get("/attachments/{id}", self._download),
                web.route("*", "/api/v10/{path:.*}", self._api),
            ]
        )

    def settings(self):
        return {
            "token": self.token,
            "base_url": f"{self.url}/api/v10",
            "gateway_url": f"{self.url.replace('http', 'ws')}/gateway/",
        }

    def user(self, number):
        return str(100000000000000000 + number)

    def new_channel(self, id=None, members=None):
        """With `members`, it is private."""
        id = id or self._new_id()
        overwrites = [{"id": user, "allow": str(READ), "deny": "0"} for user in members or ()]
        overwrites += [{"id": self.guild, "allow": "0", "deny": str(READ)}] * (members is not None)
        self.channels[id] = {"id": id, "type": 0, "guild_id": self.guild}
        self.channels[id]["permission_overwrites"] = overwrites
        return id

    def said(self, event):
        return self._said[event]

    def link(self, event):
        channel = self.channels[self._said[event]["channel_id"]]
        guild = channel.get("guild_id", "@me")
        return f"https://discord.com/channels/{guild}/{channel['id']}/{event}"

    def new_thread(self, starter=None, owner=None):
        thread = starter or self._new_id()
        self.channels[thread] = {
            "id": thread,
            "type": 11,
            "guild_id": self.guild,
            "parent_id": self.group,
            "owner_id": owner or self.user(0),
        }
        return thread

    def delete_thread(self, thread):
        del self.channels[thread]

    def revoke_token(self):
        self.revoked = True
        self.drop_sockets(4004)

    def expire_session(self):
        """Drop the socket, and refuse to resume."""
        self._session = None
        self.drop_sockets()

    async def say(
        self, user, text, *, chat=None, thread="", mention=True, reply_to=None, file=None,
        bot=False, age=0, **more,
    ):  # fmt: skip
        in_group = chat not in (None, user)
        channel = self.channels[thread or (chat if in_group else self._direct(user))]
        name, _, arguments = text[1:].partition(" ")
        native = self.sockets and not (bot or age or file or reply_to)
        if text.startswith("/") and name in self.commands and native:
            options = [{"name": "arguments", "type": 3, "value": arguments}] if arguments else []
            return await self._interact(user, channel, 2, {"name": name, "options": options})
        content = f"<@{self.bot}> {text}" if in_group and mention else text
        message = self._store(channel, self._person(user, bot), content, age)
        if reply_to:
            message |= {"type": 19, "referenced_message": self._said[reply_to.id]}
        if reply_to or f"<@{self.bot}>" in content:
            message["mentions"] = [self._person(self.bot, True)]
        if file:
            name, media_type, self.files[message["id"]] = file
            url = f"{self.url}/attachments/{message['id']}?ex=1&hm=2"
            message["attachments"] = [
                {"filename": name, "content_type": media_type, "size": len(file[2]), "url": url}
            ]
            message["flags"] = 1 << 13 if media_type == "audio/ogg" else 0
        message |= more
        return await self._announce(message)

    async def redeliver(self, event):
        await self._dispatch(*self._events[event])

    async def press(self, user, message, label):
        channel = self.channels[self._said[message.id]["channel_id"]]
        data = {"component_type": 2, "custom_id": self.button(message, label)}
        return await self._interact(user, channel, 3, data, message=self._said[message.id])

    def _new_id(self):
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) + 1 - EPOCH_MS) << 22)
        return str(self._last_id)

    def _person(self, user, bot=False):
        name = "gatehouse" if user == self.bot else f"user{user[-4:]}"
        return {"id": user, "username": name, "discriminator": "0", "avatar": None, "bot": bot}

    def _direct(self, user):
        channel = "6" + user[1:]
        self.channels.setdefault(channel, {"id": channel, "type": 1, "recipient": user})
        return channel

    def _store(self, channel, author, content, age=0):
        message = {
            "id": self._new_id(),
            "type": 0,
            "channel_id": channel["id"],
            "author": author,
            "content": content,
            "timestamp": datetime.fromtimestamp(time.time() - age, UTC).isoformat(),
            "mentions": [],
            "attachments": [],
        }
        self._said[message["id"]] = message
        channel["last_message_id"] = message["id"]
        return message

    def _readable(self, message, has_intent):
        in_guild = "guild_id" in self.channels[message["channel_id"]]
        if has_intent or not in_guild or message["mentions"]:
            return message
        return message | {"content": "", "attachments": []}

    async def _announce(self, message):
        event = self._readable(message, self._session and self._session["intents"] & CONTENT_INTENT)
        if "guild_id" in self.channels[message["channel_id"]]:
            member = {"roles": self.roles.get(message["author"]["id"], [])}
            event = event | {"guild_id": self.guild, "member": member}
        self._events[message["id"]] = ("MESSAGE_CREATE", event)
        await self._dispatch("MESSAGE_CREATE", event)
        return message["id"]

    async def _interact(self, user, channel, kind, data, **more):
        key = self._new_id()
        event = {"id": key, "type": kind, "data": data, "token": f"secret{key}", **more}
        event |= {"application_id": self.bot, "channel_id": channel["id"], "channel": channel}
        if "guild_id" in channel:
            member = {"user": self._person(user), "roles": self.roles.get(user, [])}
            event |= {"guild_id": self.guild, "member": member}
        else:
            event["user"] = self._person(user)
        self._interactions[event["token"]] = (key, user, kind, time.monotonic())
        self._events[key] = ("INTERACTION_CREATE", event)
        await self._dispatch("INTERACTION_CREATE", event)
        return key

    async def _dispatch(self, kind, data):
        if self._session:
            frames = self._session["frames"]
            frames.append(frame := {"op": 0, "t": kind, "s": len(frames) + 1, "d": data})
            for socket in list(self.sockets):
                await self.push(socket, frame)

    async def _socket(self, request):
        socket = web.WebSocketResponse(timeout=0.2)
        await socket.prepare(request)
        await self.push(socket, {"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
        try:
            async for text in socket:
                frame = text.json()
                if frame["op"] == 1:
                    await self.push(socket, {"op": 11})
                elif self.revoked or frame["d"]["token"] != self.token:
                    await socket.close(code=4004)
                elif frame["op"] == 2:
                    await self._identify(socket, frame["d"]["intents"])
                elif frame["op"] == 6:
                    await self._resume(socket, frame["d"])
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    async def _identify(self, socket, intents):
        self.identifies += 1
        if intents & CONTENT_INTENT and not self.content_intent:
            await socket.close(code=4014)
            return
        self._session = {"id": self._new_id(), "frames": [], "intents": intents}
        self.sockets[:] = [socket]
        ready = {
            "user": self._person(self.bot, True),
            "guilds": [{"id": self.guild, "unavailable": True}],
            "session_id": self._session["id"],
            "resume_gateway_url": self.settings()["gateway_url"],
            "application": {"id": self.bot, "flags": 0},
        }
        await self._dispatch("READY", ready)
        role = {"id": self.bot_role, "tags": {"bot_id": self.bot}}
        await self._dispatch("GUILD_CREATE", {"id": self.guild, "roles": [role]})
        self.connections += 1

    async def _resume(self, socket, claim):
        if not self._session or claim["session_id"] != self._session["id"]:
            await self.push(socket, {"op": 9, "d": False})
            return
        for frame in self._session["frames"][claim["seq"] :]:
            await self.push(socket, frame)
        self.sockets[:] = [socket]
        await self._dispatch("RESUMED", {})
        self.connections += 1

    async def _download(self, request):
        self.downloads += 1
        assert "Authorization" not in request.headers
        content = self.files.get(request.match_info["id"])
        return web.Response(status=404) if content is None else web.Response(body=content)

    async def _api(self, request):
        path = request.match_info["path"]
        self.calls.append(f"{request.method} {path}")
        body, file = None, None
        if request.content_type == "multipart/form-data":
            form = await request.post()
            with form["files[0]"].file as upload:
                file = (form["files[0]"].filename, upload.read())
            body = json.loads(form["payload_json"])
        elif request.can_read_body:
            body = await request.json()
        try:
            authorized = request.headers.get("Authorization") == f"Bot {self.token}"
            require(authorized and not self.revoked, 401, 0, "401: Unauthorized")
            pause = self.limited_until - time.monotonic()
            if pause > 0 and not path.startswith(("interactions/", "webhooks/")):
                headers = {"Retry-After": str(pause), "X-RateLimit-Global": "true"}
                return reply({"retry_after": pause, "global": True}, 429, **headers)
            result = await self._route(request.method, path.split("/"), request.query, body, file)
        except Refusal as refusal:
            return refusal.response
        return result if isinstance(result, web.Response) else reply(result)

    async def _route(self, method, path, query, body, file):
        match method, *path:
            case "GET", "users", "@me":
                return self._person(self.bot, True)
            case "GET", "users", "@me", "guilds":
                return [{"id": self.guild, "permissions": str(self.permissions)}]
            case "GET", "oauth2", "applications", "@me":
                blank = dict.fromkeys(("name", "description", "icon", "verify_key"), "")
                return blank | {
                    "id": self.bot,
                    "bot_public": False,
                    "bot_require_code_grant": False,
                    "owner": self._person(self.user(0)),
                    "flags": CONTENT_FLAG * self.content_intent,
                }
            case "PUT", "applications", self.bot, "commands":
                require(all(re.fullmatch(r"[a-z0-9_-]{1,32}", c["name"]) for c in body))
                require(len(body) <= 100 and all(0 < len(c["description"]) <= 100 for c in body))
                self.commands = {command["name"] for command in body}
                return body
            case "POST", "users", "@me", "channels":
                require(re.fullmatch(r"1\d{17}", body["recipient_id"]), 400, 50033, "Invalid")
                return self.channels[self._direct(body["recipient_id"])]
            case "GET", "guilds", self.guild:
                roles = [{"id": id, "permissions": str(p)} for id, p in self.rights.items()]
                return {"id": self.guild, "owner_id": self.user(0), "roles": roles}
            case "GET", "guilds", self.guild, "channels":
                return [channel for channel in self.channels.values() if channel["type"] == 0]
            case "GET", "guilds", self.guild, "threads", "active":
                return {"threads": [c for c in self.channels.values() if c["type"] == 11]}
            case "GET", "guilds", self.guild, "members", user:
                return {"user": self._person(user), "roles": self.roles.get(user, [])}
            case "POST", "interactions", _, token, "callback":
                key, _, kind, at = self._interactions[token]
                require(time.monotonic() - at < ANSWER_SECONDS, 404, 10062, "Unknown interaction")
                require(key not in self.acknowledged, 400, 40060, "Already acknowledged")
                require(body["type"] in ((4, 5) if kind == 2 else (4, 5, 6, 7)))
                self.acknowledged.append(key)
                return web.Response(status=204)
            case "POST", "webhooks", self.bot, token:
                key, user, _, _ = self._interactions[token]
                require(key in self.acknowledged, 404, 10015, "Unknown Webhook")
                require(body["flags"] & EPHEMERAL and len(body["content"]) <= 2000)
                self.toasts.append((user, visible(body["content"])))
                return {"id": self._new_id()}
            case _, "channels", channel, *rest:
                require(channel in self.channels, 404, 10003, "Unknown Channel")
                return await self._in_channel(
                    self.channels[channel], method, rest, query, body, file
                )
        raise Refusal(404, 0, "404: Not Found")

    async def _in_channel(self, channel, method, path, query, body, file):
        if path[1:] and path[0] == "messages":
            known = self._said.get(path[1], {}).get("channel_id") == channel["id"]
            require(known, 404, 10008, "Unknown Message")
        match method, *path:
            case ("GET",):
                return channel
            case "POST", "typing":
                return web.Response(status=204)
            case "GET", "messages":
                require(int(query["limit"]) <= 100)
                if channel.get("unreadable"):  # The bot lacks Read Message History.
                    return []
                after, before = int(query.get("after", 0)), int(query.get("before", 2**64))
                found = [
                    self._readable(message, self.content_intent)
                    for key, message in self._said.items()
                    if message["channel_id"] == channel["id"] and after < int(key) < before
                ]
                limit = int(query["limit"])
                return (found[:limit] if "after" in query else found[-limit:])[::-1]
            case "GET", "thread-members", user:
                require(user in channel.get("members", ()), 404, 10007, "Unknown Member")
                return {"user_id": user}
            case "GET", "messages", key:
                return self._said[key]
            case "POST", "messages":
                return await self._post(channel, body, file)
            case "PATCH", "messages", key:
                shown = next(message for message in self.messages if message.id == key)
                self._show(shown, body)
                shown.edits += 1
                return self._said[key]
            case "POST", "messages", key, "threads":
                require(self.permissions & 1 << 35, 403, 50013, "Missing Permissions")
                require(key not in self.channels, 400, 160004, "A thread has already been created")
                require(0 < len(body["name"]) <= 100)
                return self.channels[self.new_thread(key, self.bot)]
        raise Refusal(404, 0, "404: Not Found")

    async def _post(self, channel, body, file):
        chat = channel.get("recipient") or channel.get("parent_id") or channel["id"]
        if seconds := self.count_send(chat):
            limited = {"message": "You are being rate limited.", "retry_after": seconds}
            return reply(limited | {"global": False}, 429, **{"Retry-After": str(seconds)})
        require(chat not in self.blocked, 403, 50007, "Cannot send messages to this user")
        require(not channel.get("locked"), 403, 160005, "Thread is locked")
        require(len(body.get("nonce", "")) <= 25)
        require(not file or len(file[1]) <= 10 * 2**20, 413, 40005, "Request entity too large")
        if body.get("enforce_nonce") and body["nonce"] in self._nonces:
            return self._nonces[body["nonce"]]
        shown = BotMessage("", chat, channel["id"] if "parent_id" in channel else "", "", file=file)
        self._show(shown, body)
        message = self._store(channel, self._person(self.bot, True), body["content"])
        shown.id = message["id"]
        self.messages.append(shown)
        self._nonces[body.get("nonce")] = message
        await self._announce(message)
        return message

    def _show(self, shown, body):
        content, rows = body["content"], [row["components"] for row in body.get("components", ())]
        buttons = [button for row in rows for button in row]
        require(content.strip() or shown.file, 400, 50006, "Cannot send an empty message")
        require(len(content.encode("utf-16-le", "surrogatepass")) <= 4000)
        require(len(rows) <= 5 and all(0 < len(row) <= 5 for row in rows))
        require(all(0 < len(b["label"]) <= 80 and 0 < len(b["custom_id"]) <= 100 for b in buttons))
        require(len({button["custom_id"] for button in buttons}) == len(buttons))
        require(not (buttons and self.buttons_refused))
        shown.text = visible(content.strip())
        if "components" in body:
            shown.buttons = {button["label"]: button["custom_id"] for button in buttons}
            shown.old_buttons |= shown.buttons
        silent = body.get("allowed_mentions") == {"parse": []}
        shown.pings |= not silent and bool(re.search(r"@everyone|@here|<@", content))
        shown.unfurls |= not body.get("flags", 0) & SUPPRESS_EMBEDS and "://" in content
