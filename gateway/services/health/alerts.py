"""Tells the owners once when a part fails, and once when it works again."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

import structlog

from core.config.source import ConfigSource
from core.errors import StoreError
from core.people import Chat
from core.replies import Reply
from core.store import Store
from gateway.access.owners import owners_to_tell
from gateway.delivery.outbox import Outbox
from gateway.delivery.sender import Sender
from gateway.services.health.parts import Parts
from gateway.services.health.report import DATABASE, DISK, GATE, LOOPS, SANDBOX, Part
from sandbox.backends import Backends

log = structlog.get_logger()
LOOK_SECONDS = 2.0
#: A state must last this long to be told, so that a reconnect or a flapping part wakes nobody.
SETTLE_SECONDS = 10.0
#: While one of these fails, a stored message might never be sent.
_NO_OUTBOX = {DATABASE, DISK, LOOPS}


class Alerts:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        outbox: Outbox,
        sender: Sender,
        backends: Backends,
        parts: Parts,
    ) -> None:
        self._store, self._source, self._outbox = store, source, outbox
        self._sender, self._backends, self._parts = sender, backends, parts
        self._owners: list[Chat] = []  # Kept here for when the database cannot say.
        self._heard: defaultdict[Chat, set[str]] = defaultdict(set)  # Of which parts' faults.
        self._logged: set[str] = set()

    async def follow_owners(self) -> None:
        with suppress(StoreError):  # Which is then among the things to tell them.
            owners = self._store.peek(owners_to_tell, self._source.current)
            self._owners = [Chat.direct(owner.platform, owner.id) for owner in owners]

    async def keep_telling(self) -> None:
        cause = ""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            parts = self._parts.read()
            failing = {part.name for part in parts if part.state == "failing"}
            # Kept afterwards too, since what it brought down takes a moment to come back.
            cause = next(p.detail for p in parts if p.name == DATABASE).rstrip(".") or cause
            for part in parts:
                if cause and part.name != DATABASE and cause in part.detail:
                    continue  # It only follows from the database's fault, which is told.
                if time.time() - part.since >= SETTLE_SECONDS:
                    self._log(part)
                    for chat in self._owners:
                        await self._tell(chat, part, failing)

    def _log(self, part: Part) -> None:
        if part.state == "failing" and part.name not in self._logged:
            log.error("not ready", part=part.name, why=part.detail)
            self._logged.add(part.name)
        elif part.state != "failing" and part.name in self._logged:
            log.info("working again", part=part.name)
            self._logged.remove(part.name)

    async def _tell(self, chat: Chat, part: Part, failing: set[str]) -> None:
        heard, fails = self._heard[chat], part.name in failing
        if fails == (part.name in heard):
            return
        if fails and part.name in (SANDBOX, GATE) and self._backends.notice:
            return  # `SandboxNews` tells of these.
        text = f"⚠ Not ready: {part.detail}" if fails else f"Working again: {part.name}."
        if failing & _NO_OUTBOX or not await self._queued(chat, Reply.plain(text)):
            if f"{chat.platform} sending" in failing:
                return  # Nothing would keep it, so it waits for one or the other to be mended.
            self._sender.send_unstored(chat, Reply.plain(text))
        heard ^= {part.name}

    async def _queued(self, chat: Chat, reply: Reply) -> bool:
        try:
            await self._outbox.post(chat, reply)
        except StoreError:
            return False
        return True
