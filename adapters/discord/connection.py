"""One session on Discord's socket: first what was missed, then what comes."""

import asyncio
import json
import time
from collections import deque
from contextlib import suppress
from functools import partial

import discord
import structlog
from discord.gateway import DiscordWebSocket

from adapters.backfill import MAX_MISSED, Bookmark, patiently, read_all, together
from adapters.base import Permanent, Sink, Unavailable
from adapters.discord import incoming
from adapters.discord.api import (
    CALL_SECONDS,
    PRIVATE_THREAD,
    THREAD_TYPES,
    Api,
    Channel,
    Json,
    translated,
)
from adapters.discord.interactions import Interactions
from core.events import Message

# Discord resets the token of a bot that starts 1000 sessions in a day. These allow 820.
IDENTIFY_BURST = 100
IDENTIFY_SECONDS = 120
PAGE = 100
#: Discord's own heartbeat is about 41 s apart. A socket that is this quiet gets one more.
QUIET_SECONDS = 15.0
ANSWER_SECONDS = 8.0
CLOSE_SECONDS = 2.0  # The SDK would wait 30 s for a silent socket to agree.
_HEARTBEAT_ACK = 11

log = structlog.get_logger()


class _SessionEnded(Exception):
    """The SDK could not resume, and is about to start a session by itself."""


def now() -> int:
    """The present, as the id of a message."""
    return discord.utils.time_snowflake(discord.utils.utcnow())


class Connection(discord.Client):
    """Reads raw frames, so that live and back-filled messages take one path, in order."""

    def __init__(
        self,
        api: Api,
        sink: Sink,
        bookmark: Bookmark,
        interactions: Interactions,
        message_content: bool,
    ) -> None:
        intents = discord.Intents(
            guilds=True, guild_messages=True, dm_messages=True, message_content=message_content
        )
        # Or the SDK warns of missing libraries for voice calls, which the bot never joins.
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        super().__init__(
            intents=intents, enable_debug_events=True, http_trace=api.trace, **api.way()
        )
        # Nothing reads the SDK's models, and one event that it cannot parse would end the session.
        self._connection.parsers.clear()
        # The SDK's only word of a socket before it is set up. It is meant for voice calls.
        self._sockets = deque[DiscordWebSocket](maxlen=2)  # The last, and one that resumes it.
        self._connection._update_references = self._sockets.append  # type: ignore[method-assign,assignment]
        self._api, self._sink, self._bookmark = api, sink, bookmark
        self._interactions = interactions
        self._queue: asyncio.Queue[tuple[str, Json]] = asyncio.Queue()
        self._is_ready = self._caught_up = False
        self._backfilled: set[str] = set()
        self._bot_roles: set[str] = set()
        self._members: dict[tuple[str, str], Json] = {}  # For the back-fill only.
        self._identify_due = 0.0
        self._heard = asyncio.Event()

    async def receive(self) -> None:
        """Returns when Discord ends a working session, which it does now and then."""
        await self._wait_for_allowance()
        try:
            saving = self._bookmark.keep_saving(self._sink)
            await together(self._listen(), self._deliver(), self._watch(), saving)
        except _SessionEnded:
            if self._is_ready:
                return
        finally:
            await self.close()
        raise Unavailable("Discord closed the connection")

    async def close(self) -> None:
        """The SDK leaves a socket that is broken or half set up, and its heartbeat's thread."""
        while self._sockets:
            socket = self._sockets.pop()
            heartbeat = socket._keep_alive
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await socket.close(code=1000)
            if heartbeat and heartbeat.is_alive():  # It may be sending a last beat by this loop.
                await asyncio.to_thread(heartbeat.join, CALL_SECONDS)
        await super().close()

    async def _wait_for_allowance(self) -> None:
        stored = float((await self._sink.recall("identify_due")).get("identify_due", 0))
        clock, allowance = time.time(), IDENTIFY_BURST * IDENTIFY_SECONDS
        # The upper bound matters only after the clock has been put back.
        self._identify_due = min(max(stored, clock), clock + allowance + IDENTIFY_SECONDS)
        if (pause := self._identify_due - allowance - clock) > 0:
            self._sink.interrupted(
                f"Discord was connected to too often, so the next try is in {pause:.0f} s. "
                "Find what keeps restarting the gateway."
            )
            await asyncio.sleep(pause)

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        if not initial:  # A new session needs a new allowance and a new back-fill.
            raise _SessionEnded
        await self._sink.remember("identify_due", str(self._identify_due + IDENTIFY_SECONDS))

    async def _listen(self) -> None:
        with translated():
            async with asyncio.timeout(CALL_SECONDS):
                await self.login(self._api.settings.token)
            await self.connect(reconnect=False)

    async def _watch(self) -> None:
        """A connection can die without closing, which the SDK notices only after a minute."""
        while True:
            self._heard.clear()
            if await self._hears_within(QUIET_SECONDS):
                continue
            if self._sockets and (heartbeat := self._sockets[-1]._keep_alive):
                with translated():
                    await self._sockets[-1].send_heartbeat(heartbeat.beat())
            if not await self._hears_within(ANSWER_SECONDS):
                raise Unavailable("Discord's connection has gone silent")

    async def _hears_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._heard.wait()
        return self._heard.is_set()

    async def on_socket_raw_receive(self, text: str) -> None:
        self._heard.set()
        frame = json.loads(text)
        kind, data = frame.get("t"), frame.get("d")
        self._is_ready |= kind == "READY"
        if self._is_ready and (frame["op"] == _HEARTBEAT_ACK or kind in ("READY", "RESUMED")):
            self._sink.alive()
        if kind in ("READY", "MESSAGE_CREATE"):
            self._queue.put_nowait((kind, data))
        elif kind == "INTERACTION_CREATE" and data["type"] in (incoming.COMMAND, incoming.BUTTON):
            # A command keeps its place among messages, unless waiting would miss its 3 seconds.
            if data["type"] == incoming.COMMAND and self._caught_up and self._api.pause <= 0:
                self._queue.put_nowait((kind, data))
            else:
                await self._interact(data)
        elif kind == "GUILD_CREATE":  # People often pick the bot's role in place of the bot.
            for role in data.get("roles", ()):
                if role.get("tags", {}).get("bot_id") == self._api.bot["id"]:
                    self._bot_roles.add(role["id"])

    async def _deliver(self) -> None:
        while True:
            kind, data = await self._queue.get()
            if kind == "READY":
                await self._backfill([guild["id"] for guild in data["guilds"]])
                self._caught_up = True
            elif kind == "INTERACTION_CREATE":
                await self._interact(data)
            else:
                if data["id"] not in self._backfilled:
                    await self._commit([data], live=True)
                self._bookmark.advance(int(data["id"]))

    async def _interact(self, raw: Json) -> None:
        place = raw.get("channel") or {}
        parent = place.get("parent_id") if place.get("type") in THREAD_TYPES else ""
        private = place.get("type") == PRIVATE_THREAD
        channel = Channel(raw.get("guild_id", ""), parent or "", is_private=private)
        event = incoming.interaction(raw, channel)
        self._interactions.note(raw)
        await self._sink.receive([event])
        self._interactions.acknowledge(event.key)

    async def _commit(self, messages: list[Json], live: bool) -> None:
        events = []
        for raw in messages:
            try:
                if event := await patiently(partial(self._translate, raw, live)):
                    events.append(event)
            except (Permanent, KeyError, TypeError, ValueError) as error:
                log.warning("message ignored", id=raw["id"], reason=type(error).__name__)
        if events:
            await self._sink.receive(events)

    async def _translate(self, raw: Json, live: bool) -> Message | None:
        api, author = self._api, raw["author"]["id"]
        if author == api.bot["id"]:
            return None
        if raw["type"] in incoming.NOTICES:
            log.debug("message ignored", id=raw["id"], reason="a notice from Discord")
            return None
        is_direct = live and "guild_id" not in raw  # History never names the server.
        channel = Channel() if is_direct else await api.channel(raw["channel_id"])
        if not channel.guild:
            api.note_direct(author, raw["channel_id"])
            self._bookmark.hear(author, raw["channel_id"])
        elif not live and (api.settings.allowed_roles or raw.get("mentions")):
            raw["member"] = await self._member(channel.guild, author)  # Nor does it give roles.
        event = incoming.message(
            raw, channel, api.bot["id"], self._bot_roles, api.settings.auto_thread
        )
        if (
            event.unreadable
            and channel.guild
            and not (self.intents.message_content or raw["mentions"])
        ):
            log.debug("message ignored", id=raw["id"], reason="Message Content intent is off")
            return None
        return event

    async def _member(self, guild: str, user: str) -> Json:
        if (guild, user) not in self._members:
            path = "/guilds/{guild_id}/members/{id}"
            try:
                member = await self._api.call("GET", path, guild_id=guild, id=user)
            except Permanent:  # They have left, or are a webhook.
                member = {}
            self._members[guild, user] = member
        return self._members[guild, user]

    async def _backfill(self, guilds: list[str]) -> None:
        began = now()
        # A bot cannot list its DMs: these are the ones it has used or could expect.
        direct = self._bookmark.chats
        listed = [user for user in self._api.settings.allow_from if user.isdecimal()]
        channels = [
            *direct.values(),
            *await read_all(self._direct_channel, (user for user in listed if user not in direct)),
            *await read_all(self._changed_channels, guilds),
        ]
        missed = sorted(await read_all(self._history, channels), key=lambda raw: int(raw["id"]))
        self._backfilled = {raw["id"] for raw in missed}
        for start in range(0, len(missed), PAGE):
            await self._commit(missed[start : start + PAGE], live=False)
        if missed:
            self._bookmark.advance(min(int(missed[-1]["id"]), began))

    async def _direct_channel(self, user: str) -> list[str]:
        return [await patiently(partial(self._api.open_direct, user))]

    async def _changed_channels(self, guild: str) -> list[str]:
        get = partial(self._api.call, "GET", guild_id=guild)
        channels = await patiently(partial(get, "/guilds/{guild_id}/channels"))
        active = await patiently(partial(get, "/guilds/{guild_id}/threads/active"))
        return [
            channel["id"]
            for channel in channels + active["threads"]
            if int(channel.get("last_message_id") or 0) > self._bookmark.position
        ]

    async def _history(self, channel: str) -> list[Json]:
        get = partial(self._api.call, "GET", "/channels/{channel_id}/messages", channel_id=channel)
        missed: list[Json] = []
        after = self._bookmark.position
        while len(missed) < MAX_MISSED:
            page = await patiently(partial(get, query={"after": after, "limit": PAGE}))
            missed += page
            if len(page) < PAGE:
                return missed
            after = max(int(raw["id"]) for raw in page)
        self._sink.warn(
            f"Only the first {MAX_MISSED} messages missed in Discord channel {channel} were read."
        )
        return missed
