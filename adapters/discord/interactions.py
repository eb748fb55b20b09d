"""Acknowledging presses and slash commands, which Discord allows 3 seconds for."""

import asyncio
from dataclasses import dataclass

import structlog

from adapters.backfill import keep
from adapters.base import SendError
from adapters.discord import incoming, markup
from adapters.discord.api import Api, Json
from core.replies import Reply

_PRIVATE = 1 << 6  # EPHEMERAL
_REPLY, _NO_CHANGE = 4, 6

log = structlog.get_logger()


@dataclass
class _Interaction:
    application: str
    token: str
    is_press: bool
    acknowledged: "asyncio.Task[bool] | None" = None


class Interactions:
    """Holds recent interactions' tokens, which are never stored. Routing does not need them."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._recent: dict[str, _Interaction] = {}

    def note(self, raw: Json) -> None:
        if raw["id"] not in self._recent:
            noted = _Interaction(
                raw["application_id"], raw["token"], raw["type"] == incoming.BUTTON
            )
            keep(self._recent, raw["id"], noted)

    def acknowledge(self, key: str) -> "asyncio.Task[bool] | None":
        """Start the one acknowledgement that Discord accepts, unless it has been started."""
        if (noted := self._recent.get(key)) and not noted.acknowledged:
            noted.acknowledged = asyncio.create_task(self._call_back(key, noted))
        return noted.acknowledged if noted else None

    async def close(self) -> None:
        """No acknowledgement outlives the adapter."""
        tasks = [noted.acknowledged for noted in self._recent.values() if noted.acknowledged]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _call_back(self, key: str, noted: _Interaction) -> bool:
        body: Json = {"type": _NO_CHANGE}
        if not noted.is_press:  # A command must have a reply of its own.
            body = {"type": _REPLY, "data": markup.message(Reply.plain("Received."), _PRIVATE)}
        path = "/interactions/{webhook_id}/{webhook_token}/callback"
        try:
            await self._api.call("POST", path, body, webhook_id=key, webhook_token=noted.token)
        except SendError as error:
            log.warning("interaction not acknowledged", id=key, reason=str(error))
            return False
        return True

    async def whisper(self, key: str, part: Reply) -> bool:
        """Show a message to the presser alone. False if the chance to do so has passed."""
        noted, acknowledged = self._recent.get(key), self.acknowledge(key)
        if noted is None or acknowledged is None:
            return False
        in_time = await asyncio.shield(acknowledged)
        if not in_time:
            return False
        await self._api.call(
            "POST",
            "/webhooks/{webhook_id}/{webhook_token}",
            markup.message(part, _PRIVATE),
            webhook_id=noted.application,
            webhook_token=noted.token,
        )
        return True
