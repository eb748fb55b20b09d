"""Discord's HTTP API through discord.py: one attempt a call, and failures as `SendError`."""

import asyncio
import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from discord.http import HTTPClient, Route
from yarl import URL

from adapters.backfill import keep
from adapters.base import (
    CLOSED,
    BadMarkup,
    Fatal,
    Permanent,
    RetryAfter,
    SendError,
    ThreadGone,
    Unavailable,
)
from adapters.session import proxy_for
from core.config.platforms import DiscordSettings
from core.proxies import through
from core.replies import File

CALL_SECONDS = 45
UPLOAD_SECONDS = 180

BAD_TOKEN = (
    "Discord refused the bot token. Reset it in the Developer Portal under Bot, "
    "and set DISCORD_BOT_TOKEN to the new one."
)
NO_CONTENT_INTENT = (
    "The Message Content intent is off, so the bot can read only DMs and mentions. "
    "Turn it on in the Developer Portal under Bot > Privileged Gateway Intents."
)

Json = dict[str, Any]
_DEFAULT_API, _DEFAULT_GATEWAY = Route.BASE, DiscordWebSocket.DEFAULT_GATEWAY
PRIVATE_THREAD = 12
THREAD_TYPES = (10, 11, PRIVATE_THREAD)
_BAD_WEBHOOK_TOKEN = 50027
_EXEMPT = ("/interactions/", "/webhooks/")  # From the global rate limit.


class UnknownChannel(Permanent):
    """No channel or thread has this id."""


_REFUSALS: dict[int, type[SendError]] = {
    10003: UnknownChannel,
    50035: BadMarkup,
    160005: ThreadGone,  # It is locked.
}


@dataclass(frozen=True)
class Channel:
    guild: str = ""  # Empty for a DM.
    parent: str = ""  # Empty unless this is a thread.
    is_bots: bool = False  # A thread that the bot started, or that hangs from its message.
    has_threads: bool = False
    is_private: bool = False  # A thread that only those invited can read.


@contextmanager
def translated() -> Iterator[None]:
    """Errors are rebuilt, not chained: the originals can quote a URL that holds a token."""
    try:
        yield
    except discord.LoginFailure:
        raise Fatal(BAD_TOKEN) from None
    except discord.ConnectionClosed as closed:
        if closed.code in (4004, *range(4010, 4015)):
            known = {4004: BAD_TOKEN, 4014: NO_CONTENT_INTENT}
            other = f"Discord refused the connection (code {closed.code}). Upgrade gatehouse."
            raise Fatal(known.get(closed.code, other)) from None
        raise Unavailable(f"Discord closed the connection (code {closed.code})") from None
    except discord.RateLimited as limited:
        raise RetryAfter(limited.retry_after) from None
    except discord.HTTPException as error:
        raise _refusal(error) from None
    except (aiohttp.ClientError, OSError) as error:
        raise Unavailable(f"Discord cannot be reached ({type(error).__name__})") from None


def _refusal(error: discord.HTTPException) -> SendError:
    if error.status == 401 and error.code != _BAD_WEBHOOK_TOKEN:
        return Fatal(BAD_TOKEN)
    detail = f"{error.text[:200]} (code {error.code})" if error.code else f"HTTP {error.status}"
    return _REFUSALS.get(error.code, Permanent)(f"Discord refused: {detail}")


class Api:
    """Logs in on first use, so it works whether or not the socket is up."""

    def __init__(self, settings: DiscordSettings) -> None:
        self.settings = settings
        self.bot: Json = {}
        self.trace = aiohttp.TraceConfig()
        self.trace.on_request_end.append(self._forbid_retry)
        self._http: HTTPClient | None = None
        self._closed = False
        self._logging_in = asyncio.Lock()
        self._paused_until = 0.0
        self._channels: dict[str, Channel] = {}
        self._direct: dict[str, str] = {}

    @property
    def pause(self) -> float:
        """Positive for as many seconds as the global rate limit still holds."""
        return self._paused_until - time.monotonic()

    async def _forbid_retry(self, _: Any, __: Any, ended: aiohttp.TraceRequestEndParams) -> None:
        """discord.py would sleep and try again, unseen. Raising here comes before that."""
        response = ended.response
        if response.status == 429:
            response.close()
            try:
                seconds = float(response.headers["Retry-After"])
            except (KeyError, ValueError):
                seconds = 5
            if response.headers.get("X-RateLimit-Global"):
                self._paused_until = time.monotonic() + seconds
            raise RetryAfter(seconds)
        # A page where JSON is due comes from something in between, such as a captive portal.
        if response.status >= 500 or (response.status == 200 and "html" in response.content_type):
            response.close()
            raise Unavailable(f"Discord is failing (HTTP {response.status})")

    def way(self) -> dict[str, Any]:
        """The arguments that lead one of the SDK's clients through the proxy, if there is one."""
        return through(proxy_for(self.settings.base_url or _DEFAULT_API, self.settings.proxy))

    async def login(self) -> HTTPClient:
        async with self._logging_in:
            if self._closed:
                raise Unavailable(CLOSED)
            if self._http is None:
                token = self.settings.token.strip()
                if not (token.isascii() and token.isprintable()):
                    raise Fatal(BAD_TOKEN)
                # discord.py keeps both addresses in class attributes.
                Route.BASE = self.settings.base_url.rstrip("/") or _DEFAULT_API
                DiscordWebSocket.DEFAULT_GATEWAY = URL(
                    self.settings.gateway_url or _DEFAULT_GATEWAY
                )
                loop = asyncio.get_running_loop()
                http = HTTPClient(
                    loop, http_trace=self.trace, max_ratelimit_timeout=30, **self.way()
                )
                try:
                    with translated():
                        async with asyncio.timeout(CALL_SECONDS):
                            self.bot = dict(await http.static_login(token))
                except BaseException:
                    await http.close()
                    raise
                self._http = http
            return self._http

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Json | None = None,
        file: File | None = None,
        **ids: str,
    ) -> Any:
        """`ids` fill `path`. discord.py picks a rate-limit bucket by their names."""
        if self.pause > 0 and not path.startswith(_EXEMPT):
            raise RetryAfter(self.pause)
        http = await self.login()
        options: Json = {"params": query}
        if file:
            options["form"] = [
                {"name": "payload_json", "value": discord.utils._to_json(body)},
                {"name": "files[0]", "value": io.BytesIO(file.content), "filename": _name(file)},
            ]
        elif body is not None:
            options["json"] = body
        with translated():
            async with asyncio.timeout(UPLOAD_SECONDS if file else CALL_SECONDS):
                return await http.request(Route(method, path, **ids), **options)

    async def channel(self, channel_id: str) -> Channel:
        if channel_id in self._channels:
            return self._channels[channel_id]
        found = await self.call("GET", "/channels/{channel_id}", channel_id=channel_id)
        channel = Channel(found.get("guild_id", ""), has_threads=found["type"] in (0, 5))
        if found["type"] in THREAD_TYPES:
            is_bots = found.get("owner_id") == self.bot["id"] or await self._wrote_starter(found)
            private = found["type"] == PRIVATE_THREAD
            channel = Channel(channel.guild, found["parent_id"], is_bots, is_private=private)
        return keep(self._channels, channel_id, channel)

    async def _wrote_starter(self, thread: Json) -> bool:
        path = "/channels/{channel_id}/messages/{id}"  # A thread has its first message's id.
        try:
            starter = await self.call("GET", path, channel_id=thread["parent_id"], id=thread["id"])
        except Permanent:
            return False
        return bool(starter["author"]["id"] == self.bot["id"])

    def note_direct(self, user: str, channel_id: str) -> None:
        keep(self._direct, user, channel_id)

    async def open_direct(self, user: str) -> str:
        if user not in self._direct:
            try:
                opened = await self.call("POST", "/users/@me/channels", {"recipient_id": user})
            except BadMarkup:
                raise Permanent(f"Discord has no channel or person with the id {user}") from None
            self.note_direct(user, opened["id"])
        return self._direct[user]

    async def locate(self, chat_id: str) -> str:
        """The channel for a chat. A person's id looks like a channel's, so Discord is asked."""
        if chat_id not in self._direct and chat_id not in self.settings.allow_from:
            try:
                await self.channel(chat_id)
            except UnknownChannel:
                return await self.open_direct(chat_id)
            return chat_id
        return await self.open_direct(chat_id)

    async def close(self) -> None:
        self._closed = True
        async with self._logging_in:  # A sign-in that is under way would leave its session open.
            http, self._http = self._http, None
        if http:
            await http.close()


def _name(file: File) -> str:
    """discord.py puts the name in a header as it is."""
    return "".join(c if c.isprintable() and c not in '"\\/' else "_" for c in file.name) or "file"
