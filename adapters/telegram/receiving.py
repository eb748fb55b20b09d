"""The two ways that updates arrive. Either way, Telegram is told only after they are committed."""

import asyncio
from functools import partial
from typing import Any

import msgspec
import structlog
from msgspec import Struct

from adapters.base import Fatal, Permanent, RetryAfter, Sink, Unavailable
from adapters.telegram.api import Api, Conflict
from adapters.telegram.updates import KINDS, PLATFORM, User, translate
from core.config.platforms import TelegramSettings

POLL_SECONDS = 15
POLL_GRACE_SECONDS = 9.0  # An answer that is this late has hung.
WEBHOOK_CHECK_SECONDS = 15.0
SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"

FOREIGN_WEBHOOK = "a webhook is set for this bot, so polling receives nothing"
FOREIGN_WEBHOOK_FIX = "call the Bot API's deleteWebhook, or give gatehouse a bot of its own"
_OUR_WEBHOOK = "webhook"

log = structlog.get_logger()


class WebhookInfo(Struct):
    url: str = ""
    pending_update_count: int = 0
    last_error_message: str = ""

    @property
    def problem(self) -> str:
        if self.pending_update_count and self.last_error_message:
            return f"Telegram cannot deliver to the webhook: {self.last_error_message}"
        return ""


async def poll(api: Api, sink: Sink, me: User) -> None:
    offset: int | None = None
    wait = 0  # The first poll returns at once, to prove that the bot can receive.
    while True:
        try:
            updates: list[Any] = await api.call(
                "getUpdates",
                list,
                wait + POLL_GRACE_SECONDS,
                offset=offset,
                timeout=wait,
                allowed_updates=KINDS,
            )
        except RetryAfter as pause:
            if pause.seconds > POLL_SECONDS:
                sink.interrupted(f"Telegram allows no polling for {pause.seconds:.0f} s")
            await asyncio.sleep(pause.seconds)
            continue
        except Conflict as conflict:
            await _give_way(api, sink, conflict)
            continue
        if events := translate(updates, me):
            await sink.receive(events)
        sink.alive()
        # No offset is kept past its use: after a quiet week, ids start again anywhere.
        ids = (update.get("update_id") for update in updates if isinstance(update, dict))
        offset = max((id + 1 for id in ids if isinstance(id, int)), default=None)
        if updates and offset is None:
            raise Unavailable("Telegram sent updates that have no ids")
        wait = POLL_SECONDS


async def _give_way(api: Api, sink: Sink, conflict: Conflict) -> None:
    """Remove a webhook that this gateway left behind. Report any other rival, and raise."""
    if "webhook" not in str(conflict).lower():
        sink.warn("another program polls with this Telegram token: stop it, or use another bot")
        raise conflict
    ours = (await sink.recall(_OUR_WEBHOOK)).get(_OUR_WEBHOOK)
    if ours != (await api.call("getWebhookInfo", WebhookInfo)).url:
        sink.warn(f"{FOREIGN_WEBHOOK}: {FOREIGN_WEBHOOK_FIX}")
        raise conflict
    await api.call("deleteWebhook", bool)
    await sink.remember(_OUR_WEBHOOK, None)


async def serve_webhook(api: Api, sink: Sink, me: User, settings: TelegramSettings) -> None:
    from aiohttp import web

    from adapters.listener import listening, read_body, same_secret

    delivered = asyncio.Event()  # Since the last check.

    async def take(request: web.Request) -> web.Response:
        if not same_secret(request.headers.get(SECRET_HEADER, ""), settings.webhook_secret):
            raise web.HTTPForbidden
        try:
            update = msgspec.json.decode(await read_body(request))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            log.info("update ignored", platform=PLATFORM, reason="not JSON")
            return web.Response()  # Any other status would bring it back for a day.
        if events := translate([update], me):
            await sink.receive(events)  # If this raises, Telegram gets a 500 and tries again.
        delivered.set()
        return web.Response()

    # Any path will do, since a reverse proxy may rewrite it.
    routes = [web.post("/{path:.*}", take)]
    async with listening(routes, settings.webhook_host, settings.webhook_port):
        await sink.remember(_OUR_WEBHOOK, settings.webhook_url)
        try:
            await api.call(
                "setWebhook",
                bool,
                url=settings.webhook_url,
                secret_token=settings.webhook_secret,
                allowed_updates=KINDS,
            )
        except Permanent as refusal:
            raise Fatal(f"correct platforms.telegram.webhook_url: {refusal}") from None
        check = partial(api.call, "getWebhookInfo", WebhookInfo, POLL_GRACE_SECONDS)
        while (info := await check()).url == settings.webhook_url:
            # Telegram goes on quoting its last error after deliveries have resumed.
            if info.problem and not delivered.is_set():
                sink.interrupted(info.problem)
            else:
                sink.alive()
            delivered.clear()
            await asyncio.sleep(WEBHOOK_CHECK_SECONDS)
    problem = "another program changed this Telegram bot's webhook: stop it, or use another bot"
    sink.warn(problem)
    raise Conflict(problem)
