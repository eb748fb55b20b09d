"""One Socket Mode connection: first what was missed, then what comes."""

import asyncio
import json
import re
from collections.abc import Callable

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from adapters.backfill import Bookmark, together
from adapters.base import Fatal, RetryAfter, Sink, Unavailable
from adapters.slack import history, incoming
from adapters.slack.api import BAD_APP_TOKEN, BAD_TOKEN, Api, Json, translated
from adapters.slack.lookup import Lookup
from core.events import Event, Message

CONNECT_SECONDS = 10
CHECK_SECONDS = 20
PING_SECONDS = 5.0  # The SDK gives up a socket that leaves one unanswered for half as long.
BATCH = 100
SECOND_INSTANCE = (
    "Another program may be connected to this Slack app, and would take a share of its messages. "
    "Stop it, or give each gateway an app of its own."
)

log = structlog.get_logger()


class _Socket(SocketModeClient):
    """Hands over frames in order, and reports a lost connection rather than retrying forever."""

    def __init__(self, api: Api, on_frame: Callable[[Json], None]) -> None:
        super().__init__(
            api.settings.app_token, web_client=api.client(), ping_interval=PING_SECONDS
        )
        self._lost = asyncio.Event()
        self._api, self._on_frame = api, on_frame

    async def open(self, url: str) -> None:
        """On a session of ours, since the SDK's knows neither the platform's proxy nor SOCKS."""
        await self.aiohttp_client_session.close()
        self.aiohttp_client_session = self._api.session.another()
        self.wss_uri, self.proxy = url, None
        await self.connect()  # type: ignore[no-untyped-call]

    async def enqueue_message(self, message: str) -> None:
        self._on_frame(json.loads(message))

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self._lost.set()

    async def until_lost(self) -> None:
        await self._lost.wait()


class Connection:
    def __init__(self, api: Api, sink: Sink, bookmark: Bookmark, lookup: Lookup) -> None:
        self._api, self._sink, self._bookmark, self._lookup = api, sink, bookmark, lookup
        self._in_order: asyncio.Queue[Json] = asyncio.Queue()
        self._urgent: asyncio.Queue[Json] = asyncio.Queue()  # What must be answered in 3 seconds.
        self._caught_up = self._refresh_asked = False
        self._backfilled: set[tuple[str, str]] = set()
        self._app = self._listeners()

    async def receive(self) -> None:
        """Returns when Slack asks for a fresh connection, which it does every few hours."""
        url = await self._api.socket_url()  # The SDK would retry a bad app token forever.
        socket = _Socket(self._api, self._on_frame)
        try:
            with translated():
                async with asyncio.timeout(CONNECT_SECONDS):
                    await socket.open(url)
                await together(
                    self._work(socket, self._in_order),
                    self._work(socket, self._urgent),
                    socket.until_lost(),
                    self._keep_checking(socket),
                    self._bookmark.keep_saving(self._sink),
                )
        finally:
            await socket.close()  # type: ignore[no-untyped-call]
        if not self._refresh_asked:
            raise Unavailable("Slack's connection has closed or gone silent")

    def _on_frame(self, frame: Json) -> None:
        kind = frame.get("type")
        if kind == "hello":
            self._sink.alive()
            if frame.get("num_connections", 1) > 1:
                self._sink.warn(SECOND_INSTANCE)
        elif kind == "disconnect":
            self._refresh_asked = frame.get("reason") in ("warning", "refresh_requested")
        urgent = kind == "interactive" or (kind == "slash_commands" and not self._caught_up)
        (self._urgent if urgent else self._in_order).put_nowait(frame)

    async def _work(self, socket: _Socket, frames: asyncio.Queue[Json]) -> None:
        while (frame := await frames.get()).get("type") != "disconnect":
            if frame.get("type") == "hello":
                await self._backfill()
            elif "envelope_id" in frame:
                request = AsyncBoltRequest(mode="socket_mode", body=frame["payload"])
                await self._app.async_dispatch(request)  # Raises unless the event is committed.
                await socket.send_socket_mode_response({"envelope_id": frame["envelope_id"]})
        if frame.get("reason") == "link_disabled":
            raise Fatal(BAD_APP_TOKEN)

    async def _keep_checking(self, socket: _Socket) -> None:
        """The socket outlives the bot token, so both are checked."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            try:
                await self._api.identify()
            except (RetryAfter, Unavailable) as error:
                log.info("slack check failed", reason=str(error))
            else:
                if await socket.is_connected():  # Which means that its pings are being answered.
                    self._sink.alive()

    def _listeners(self) -> AsyncApp:
        async def authorize() -> AuthorizeResult:  # Of the workspace. The gateway judges people.
            return AuthorizeResult(enterprise_id=None, team_id=None)

        app = AsyncApp(
            name="gatehouse",
            client=self._api.client(),
            authorize=authorize,
            process_before_response=True,
            ignoring_self_events_enabled=False,
        )

        async def on_event(event: Json) -> None:
            if event["type"] == "app_uninstalled" or event.get("tokens", {}).get("bot"):
                raise Fatal(BAD_TOKEN)
            if event["type"] in ("message", "app_mention") and "edited" not in event:
                if (event["channel"], event["ts"]) not in self._backfilled:
                    await self._commit([event])
                self._bookmark.advance(incoming.microseconds(event["ts"]))

        async def on_press(ack: AsyncAck, body: Json) -> None:
            await self._commit_one(incoming.press, body)
            await ack()

        async def on_command(ack: AsyncAck, body: Json) -> None:
            await self._commit_one(incoming.command, body)
            await ack()

        async def on_error(error: Exception) -> None:
            raise error  # Bolt would log the whole message, and carry on past it.

        anything = re.compile("")
        app.event(anything)(on_event)
        app.block_action(anything)(on_press)
        app.command(anything)(on_command)
        app.error(on_error)
        return app

    async def _commit_one(self, translate: Callable[[Json], Event], body: Json) -> None:
        try:
            event = translate(body)
        except (LookupError, TypeError, ValueError) as error:
            log.warning("interaction ignored", reason=type(error).__name__)
        else:
            await self._sink.receive([event])

    async def _backfill(self) -> None:
        began = incoming.now()
        missed = await history.missed(self._api, self._bookmark, self._sink)
        for start in range(0, len(missed), BATCH):
            await self._commit(missed[start : start + BATCH])
        if missed:
            self._bookmark.advance(min(incoming.microseconds(missed[-1]["ts"]), began))
        self._backfilled = {(raw["channel"], raw["ts"]) for raw in missed}
        self._caught_up = True

    async def _commit(self, messages: list[Json]) -> None:
        events = []
        for raw in messages:
            try:
                if event := await self._translate(raw):
                    events.append(event)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                log.warning("message ignored", id=raw["ts"], reason=type(error).__name__)
        if events:
            await self._sink.receive(events)

    async def _translate(self, raw: Json) -> Message | None:
        api, names = self._api, self._lookup.names
        if raw.get("user") == api.bot or raw.get("bot_id") == api.bot_id:
            return None
        if incoming.is_notice(raw):
            log.debug("message ignored", id=raw["ts"], reason=raw["subtype"])
            return None
        event = incoming.message(raw, api.bot, names.get(raw.get("user", ""), ""))
        if event.is_direct:
            api.note_direct(event.sender.id, raw["channel"])
        addressed = event.is_direct or event.mentions_bot or event.replies_to_bot
        if addressed and not event.sender.is_bot:
            await self._lookup.learn_name(event.sender.id)
        lacks_files = not all(file.ref for file in event.attachments)
        if lacks_files and (addressed or self._sink.admits(event.sender)):
            raw = await self._lookup.with_files(raw)
        return incoming.message(raw, api.bot, names.get(event.sender.id, ""))
